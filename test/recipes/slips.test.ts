import { readdirSync, readFileSync } from "node:fs";
import { inspect } from "node:util";
import { afterAll, afterEach, beforeAll, expect, test, vi } from "vitest";
import { type Client, connect } from "../../src/client/index.ts";
import * as recipes from "../../src/recipes/index.ts";
import { type Ensemble, startEnsemble } from "../../src/testing/index.ts";

let ensemble: Ensemble;
let zk: Client;
beforeAll(async () => {
  ensemble = await startEnsemble({ size: 1 });
  zk = await connect(ensemble.connectString, { auth: [{ scheme: "digest", credentials: "ann:hunter2" }] });
});
afterAll(() => zk.close().then(() => ensemble.stop()));
afterEach(() => vi.restoreAllMocks());

test("the recipes use only what the client's published types declare", () => {
  const published = ["client", "operations"].map((name) => readFileSync(`dist/cjs/client/${name}.d.ts`, "utf8")).join();
  const files = readdirSync("src/recipes", { recursive: true }).filter((name) => name.endsWith(".ts"));
  const sources = files.map((name) => readFileSync(`src/recipes/${name}`, "utf8")).join();
  const used = new Set(sources.match(/(?<=\bzk\s*\.)\w+/g));
  expect(used).toContain("createProtected");
  expect([...used].filter((member) => !new RegExp(`^ {4}(get |readonly )?${member}\\b`, "m").test(published))).toEqual(
    [],
  );
});

test("no recipe's object shows a secret", async () => {
  const queue = new recipes.Queue(zk, "/secrets/queue");
  await queue.put("job");
  const lock = new recipes.Lock(zk, "/secrets/lock");
  const objects = [
    [queue, await queue.take(), lock, await lock.acquire(), new recipes.Counter(zk, "/secrets/n")],
    [await recipes.CachedTree.open(zk, "/secrets"), await recipes.CachedValue.open(zk, "/secrets")],
    [await recipes.EphemeralNode.open(zk, "/secrets/me"), await new recipes.Group(zk, "/secrets/group").join("a")],
    [ensemble],
  ];
  const password = inspect(Buffer.from(zk.link.ticket.password)).slice(8, -1);
  for (const customInspect of [true, false]) {
    const shown = inspect(objects, { depth: Infinity, customInspect, breakLength: Infinity });
    expect([shown.includes("hunter2"), shown.includes(password)]).toEqual([false, false]);
  }
});

test("an unknown option or event is named in a warning, and the call goes on", async () => {
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  const lock = new recipes.Lock(zk, "/warn/lock", { nodenames: "kazoo" });
  await lock.withLock(() => {}, { timeout: 5000, data: "known" });
  const queue = new recipes.Queue(zk, "/warn/queue", { maxAttempt: 3 });
  await queue.put("job", { delayMs: 5 });
  await (await queue.take()).ack();
  await using cache = await recipes.CachedTree.open(zk, "/warn");
  cache.on("changed", () => {}).on("change", () => {});
  ensemble.loseReply(zk.sessionId, { op: "setACL", skips: 1 });
  expect(warn.mock.calls.map(([message]) => message)).toEqual([
    'Lock ignores the unknown option "nodenames". Did you mean "nodeNames"?',
    'Lock.acquire ignores the unknown option "timeout". Did you mean "signal"?',
    'Queue ignores the unknown option "maxAttempt". Did you mean "maxAttempts"?',
    'Queue.put ignores the unknown option "delayMs". Did you mean "delay"?',
    'A cache never emits "changed". It emits "change".',
    'loseReply ignores the unknown option "skips". Did you mean "skip"?',
  ]);
});

test("what a caller changes after a call has no effect on it", async () => {
  const data = Buffer.from("given");
  const options = { data, signal: undefined };
  const member = await new recipes.Group(zk, "/late/updated").join("a");
  const calls = Promise.all([
    new recipes.Lock(zk, "/late/lock").acquire(options),
    new recipes.ReadWriteLock(zk, "/late/rw").tryAcquireWrite(options),
    new recipes.Semaphore(zk, "/late/semaphore", 1).acquire(options),
    new recipes.LeaderElection(zk, "/late/election").campaign(data),
    new recipes.Queue(zk, "/late/queue").put(data),
    new recipes.Group(zk, "/late/group").join("a", data),
    member.update(data),
    zk.createProtected("/late/protected/n-", data),
  ]);
  const callOptions = { signal: undefined };
  const loops = [
    new recipes.LeaderElection(zk, "/late/election").leaders(callOptions),
    new recipes.Group(zk, "/late/group").watch(callOptions),
  ];
  data.write("wrong");
  options.signal = callOptions.signal = AbortSignal.abort();
  await calls;
  const values = [];
  for await (const node of zk.walk("/late")) if (node.data.length > 0) values.push(`${node.data}`);
  expect(values).toEqual(Array(8).fill("given"));
  for (const loop of loops) {
    expect((await loop.next()).done).toBe(false);
    await loop.return(undefined);
  }
});
