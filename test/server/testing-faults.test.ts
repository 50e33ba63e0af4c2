import { once } from "node:events";
import { inspect } from "node:util";
import { expect, test } from "vitest";
import { type Client, ConnectionLossError, connect } from "../../src/client/index.ts";
import { Lock } from "../../src/recipes/index.ts";
import { startEnsemble } from "../../src/testing/index.ts";
import { track } from "../recipes/stories.ts";
import { until } from "../support/until.ts";
import { askWord } from "../support/words.ts";

const write = (zk: Client, path: string) => zk.retry(() => zk.ensurePath(path));
const read = (zk: Client, path: string) => zk.retry(() => zk.exists(path, { consistency: "linearizable" }));

test.concurrent("a crashed leader hands nothing over, and comes back with its data", async () => {
  const lines: string[] = [];
  const note = (line: string) => lines.push(line);
  await using ensemble = await startEnsemble({ log: { debug() {}, info: note, warn: note, error: note } });
  await using zk = await connect(ensemble.connectString);
  await write(zk, "/before");
  const leader = await ensemble.leader();
  lines.length = 0;
  await leader.crash();
  expect(lines.filter((line) => line.startsWith(`[server ${leader.id}]`))).toEqual([
    expect.stringContaining("a test crashed it"),
  ]);
  expect(leader.role).toBe("stopped");
  expect(await ensemble.leader()).not.toBe(leader);
  for (const server of ensemble.servers) await server.crash();
  for (const server of ensemble.servers) await server.start();
  expect(await read(zk, "/before")).not.toBeNull();
});

test.concurrent("a paused server keeps its connections, and answers only when it is resumed", async () => {
  await using ensemble = await startEnsemble({ size: 1 });
  await using zk = await connect(ensemble.connectString);
  const [server] = ensemble.servers;
  server.pause();
  const creating = track(zk.create("/late"));
  await expect(connect(ensemble.connectString, { connectTimeout: 300 })).rejects.toThrow("could not connect");
  expect([creating.settled, zk.state]).toEqual([false, "connected"]);
  server.resume();
  expect(await creating.promise).toBe("/late");
  expect(await askWord(Number(server.connectString.split(":")[1]), "ruok")).toBe("imok");
});

test.concurrent.each(["pause", "partition"])("a leader is replaced after a %s, and then follows", async (fault) => {
  await using ensemble = await startEnsemble();
  const old = await ensemble.leader();
  await using stranded = await connect(old.connectString);
  if (fault === "pause") old.pause();
  else ensemble.partition([old]);
  const doubtful = stranded.create("/minority").catch((error) => error);

  const next = await ensemble.leader();
  expect(next).not.toBe(old);
  await using zk = await connect(next.connectString);
  await write(zk, "/majority");
  await until(() => old.role === (fault === "pause" ? "leader" : "looking"));

  old.resume();
  ensemble.heal();
  await until(() => old.role === "follower");
  // The old leader sends the write on to the new one, unless it was away so long that it let its clients go.
  const outcome = await doubtful;
  expect(outcome).toBeOneOf(["/minority", expect.objectContaining({ name: "ConnectionLossError" })]);
  const minority = outcome === "/minority" ? expect.anything() : null;
  expect([await read(stranded, "/minority"), await read(stranded, "/majority")]).toEqual([minority, expect.anything()]);
});

test.concurrent("an isolated client loses its lock before the next holder has it", async () => {
  await using ensemble = await startEnsemble();
  await using zk = await connect(ensemble.connectString, { sessionTimeout: 2000 });
  await using other = await connect(ensemble.connectString);
  const held = await new Lock(zk, "/l").acquire();
  ensemble.isolate(zk.sessionId);
  await new Lock(other, "/l").acquire();
  expect(held.signal.reason).toBeInstanceOf(ConnectionLossError);
  ensemble.heal();
  await until(() => zk.state === "expired");
});

test.concurrent("a session outlives a short isolation and a dropped connection", async () => {
  await using ensemble = await startEnsemble({ size: 1 });
  await using zk = await connect(ensemble.connectString);
  await using other = await connect(ensemble.connectString);
  ensemble.isolate(zk.sessionId);
  const creating = zk.create("/mine", "", { ephemeral: true });
  for (let turn = 0; turn < 5; turn++) expect(await read(other, "/mine")).toBeNull();
  ensemble.heal();
  await creating;

  const change = once(zk, "state");
  await ensemble.dropConnection(zk.sessionId);
  expect((await change)[0]).toBe("connecting");
  expect((await read(zk, "/mine"))?.ephemeralOwner).toBe(zk.sessionId);
});

test.concurrent("a write whose reply is lost takes effect, and its outcome is unknown", async () => {
  await using ensemble = await startEnsemble();
  await using zk = await connect(ensemble.connectString);
  await using other = await connect(ensemble.connectString);
  const lost = ensemble.loseReply(zk.sessionId);
  await Promise.all([other.create("/n"), zk.getChildren("/")]);
  expect(lost.happened).toBe(false);
  await expect(zk.create("/once")).rejects.toMatchObject({ name: "ConnectionLossError", outcome: "unknown" });
  expect(lost.happened).toBe(true);
  expect(await read(zk, "/once")).not.toBeNull();

  ensemble.loseReply(zk.sessionId, { op: "setData", skip: 1 });
  const calls = await Promise.allSettled([zk.setData("/n", "1"), zk.create("/other"), zk.setData("/n", "2")]);
  expect(calls.map(({ status }) => status)).toEqual(["fulfilled", "fulfilled", "rejected"]);
  expect((await read(zk, "/n"))?.version).toBe(2);

  const lostCreate = ensemble.loseReply(zk.sessionId, { op: "create" });
  const { path } = await zk.createProtected("/n/job-", "mine");
  expect(path).toMatch(/^\/n\/_c_[\da-f-]{36}-job-0000000000$/);
  expect([lostCreate.happened, (await read(zk, "/n"))?.numChildren]).toEqual([true, 1]);
});

test.concurrent("a fault that would do nothing is refused, and an ensemble stops with faults in force", async () => {
  const settings = { "ssl.keyStore.password": "a secret" };
  const starting = startEnsemble({ settings });
  Object.assign(settings, { tickTime: "changed after the call" });
  await using ensemble = await starting;
  await using zk = await connect(ensemble.connectString);
  const [first, second] = ensemble.servers;
  expect(() => ensemble.isolate(1n)).toThrow("There is no session 0x1");
  expect(() => ensemble.loseReply(zk)).toThrow("takes a session id as a bigint");
  expect(() => ensemble.loseReply(zk.sessionId, { op: "put" })).toThrow("op must be one of create, delete");
  expect(() => ensemble.partition(first)).toThrow("takes an array");
  expect(() => ensemble.partition(ensemble.servers)).toThrow("a server on each side");
  expect(inspect(ensemble, { depth: Infinity })).not.toContain("a secret");
  await zk.close();
  ensemble.partition([first]);
  second.pause();
  await ensemble.stop();
  expect(() => first.pause()).toThrow("is stopped");
});
