/** Where the callback entry differs from node-zookeeper-client, or must not follow the promise client. */
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect, promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { type Client, createClient, Exception, type Option, State } from "../../src/callbacks/index.ts";
import { startEnsemble } from "../../src/testing/index.ts";

async function connected(options?: Option) {
  const ensemble = await startEnsemble({ size: 1 });
  const client = createClient(ensemble.connectString, options);
  onTestFinished(() => ensemble.stop());
  onTestFinished(() => client.close());
  client.connect();
  await once(client, "connected");
  const call = (method: keyof Client, ...values: unknown[]) =>
    promisify(client[method] as never).call(client, ...values);
  return { ensemble, client, call };
}

test("it keeps what node-zookeeper-client drops: version 0, text, null and deep subtrees", async () => {
  const { client, call } = await connected();
  await call("mkdirp", "/a/b/c/d", "text");
  expect(await call("getData", "/a")).toEqual(Buffer.from("text"));
  await call("setData", "/a", null);
  expect(await call("getData", "/a")).toBeUndefined();
  const failure = await new Promise((resolve) => client.transaction().check("/a", 0).commit(resolve));
  expect(failure).toMatchObject({ code: Exception.BAD_VERSION });
  expect(await call("listSubTreeBFS", "/a")).toEqual(["/a", "/a/b", "/a/b/c", "/a/b/c/d"]);
  await call("removeRecursive", "/a");
  await expect(call("getData", "/a")).rejects.toMatchObject({ name: "NO_NODE", cause: { path: "/a" } });
});

test("an outage longer than the timeout expires nothing, and calls wait through it", async () => {
  const { ensemble, client, call } = await connected({ sessionTimeout: 2000 });
  await Promise.all([ensemble.servers[0].stop(), once(client, "disconnected")]);
  client.addAuthInfo("digest", Buffer.from("ann:hunter2"));
  const waiting = call("create", "/after");
  await sleep(3000);
  expect(inspect(client, { depth: null, showHidden: true })).not.toMatch(/password|credentials|<Buffer/);
  await ensemble.servers[0].start();
  expect(await waiting).toBe("/after");
});

test("an expiry is announced, and is final", async () => {
  const { ensemble, client, call } = await connected();
  await Promise.all([once(client, "expired"), ensemble.expireSession(client.getSessionId().readBigInt64BE())]);
  expect(client.getState()).toBe(State.DISCONNECTED);
  await expect(call("exists", "/")).rejects.toMatchObject({ code: Exception.SESSION_EXPIRED });
});

test("a login that is refused while connecting is announced", async () => {
  await using ensemble = await startEnsemble({ size: 1 });
  const client = createClient(ensemble.connectString);
  client.addAuthInfo("nonsense", Buffer.from("x"));
  const states: State[] = [];
  client.on("state", (state) => states.push(state)).connect();
  await once(client, "disconnected");
  expect(states).toEqual([State.AUTH_FAILED, State.DISCONNECTED]);
});
