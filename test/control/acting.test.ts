import { expect, test } from "vitest";
import { askControl } from "../../src/client/control.ts";
import {
  type Client,
  ConnectError,
  NoAuthError,
  QuotaExceededError,
  SessionExpiredError,
} from "../../src/client/index.ts";
import { loadConfig } from "../../src/config/config.ts";
import { Code } from "../../src/protocol/codes.ts";
import { Program } from "../support/program.ts";
import { ZABRA_MAIN } from "../support/server-process.ts";
import { until } from "../support/until.ts";
import { idOf, login, Scene } from "./scene.ts";

const scene = new Scene();
const NODE = "/zookeeper/zabra";
const BRIEFLY = { connectTimeout: 200 };

/** How many of its reads are answered while a client that is not limited makes ten, one after another. */
async function readsBeside(free: Client, zk: Client): Promise<number> {
  let answered = 0;
  for (let count = 0; count < 2000; count++)
    zk.exists("/").then(
      () => answered++,
      () => {},
    );
  for (let count = 0; count < 10; count++) await free.sync();
  return answered;
}

test("a killed session is shut out at once, and its ephemerals outlast its lease and an election", async () => {
  const observer = await scene.client();
  const victim = await scene.client({ ...login("app"), sessionTimeout: 2000 });
  const id = idOf(victim);
  await victim.create("/held", "", { ephemeral: true });
  const orderedAt = Date.now();
  expect(await scene.ask("kill", { sessions: [id, "0x1234"], now: false })).toEqual([{ session: id, delay: 2000 }]);
  expect(await scene.sessions([id])).toMatchObject([{ state: "killed", ephemeralCount: 1 }]);
  await expect(victim.retry(() => victim.create("/late"))).rejects.toThrow(SessionExpiredError);
  await scene.logged(`AUDIT.* user=digest:oncall ip=127.0.0.1 operation=kill details=${id},0x1234 .*result=success`);

  await (await scene.ensemble.leader()).restart();
  const exists = (path: string) => observer.retry(() => observer.exists(path, { consistency: "linearizable" }));
  await until(async () => !(await exists("/held")));
  // A slow machine can only make it later.
  expect(Date.now() - orderedAt).toBeGreaterThanOrEqual(2000);
  expect(await exists("/late")).toBeFalsy();
  await scene.logged(`Session ${id} has ended, a timeout after it was killed`);
  await scene.settled();
});

test("with `now` the ephemerals go at once, also those of a session that is killed already", async () => {
  const [observer, victim] = [await scene.client(), await scene.client({ sessionTimeout: 60_000 })];
  const sessions = [idOf(victim)];
  await victim.create("/held", "", { ephemeral: true });
  await scene.ask("kill", { sessions, now: false });
  expect(await observer.exists("/held", { consistency: "linearizable" })).toBeTruthy();
  await scene.ask("kill", { sessions, now: true });
  await until(async () => !(await observer.exists("/held")));
  expect(await scene.ask("kill", { sessions, now: true })).toEqual([]);
});

test("a rate slows its target alone, keeps its session, and ends when it is lifted", async () => {
  const [slowed, free] = [
    await scene.client({ ...login("greedy"), sessionTimeout: 3000 }, 0),
    await scene.client({}, 0),
  ];
  const operator = await scene.operator(0);
  const states: string[] = [];
  slowed.on("state", (state) => states.push(state));
  await askControl(operator, "limit", { target: "digest:greedy", rate: 10 });
  expect(await readsBeside(free, slowed)).toBeLessThan(100);
  await askControl(operator, "lift", { target: "digest:greedy" });
  await slowed.exists("/");
  expect(await readsBeside(free, slowed)).toBeGreaterThan(100);
  expect(states).toEqual([]);
  await expect(scene.ask("lift", { target: "digest:greedy" })).rejects.toMatchObject({ code: Code.NoNode });
  expect(await free.exists(NODE, { consistency: "linearizable" })).toBeFalsy();
});

test("connections that share a rate take turns", async () => {
  const clients = await Promise.all([1, 2, 3].map(() => scene.client(login("shared"), 0)));
  await askControl(await scene.operator(0), "limit", { target: "digest:shared", rate: 40 });
  const order: number[] = [];
  const reads = clients.flatMap((zk, at) =>
    Array.from({ length: 200 }, () => zk.exists("/").then(() => order.push(at))),
  );
  await until(() => order.length >= 30);
  expect(new Set(order).size).toBe(3);
  expect(order.length).toBeLessThan(200);
  await scene.ask("lift", { target: "digest:shared" });
  await Promise.all(reads);
});

test("a login that is shut out loses its session, though its client keeps coming back", async () => {
  const [observer, victim] = [await scene.client(), await scene.client({ ...login("bad"), sessionTimeout: 600 })];
  await victim.create("/held", "", { ephemeral: true });
  await scene.ask("limit", { target: "digest:bad", rate: 0 });
  await until(async () => !(await observer.exists("/held", { consistency: "linearizable" })));
  await expect(scene.client({ ...login("bad"), ...BRIEFLY })).rejects.toThrow(ConnectError);
  await scene.ask("lift", { target: "digest:bad" });
});

test("a limit ends with its time or its session", async () => {
  const zk = await scene.client();
  await scene.ask("limit", { target: String(zk.sessionId), rate: 5 });
  await scene.ask("limit", { target: "ip:2001:db8::/32", rate: 0, seconds: 1 });
  await scene.logged("The limit on 2001:db8:0:0:0:0:0:0/32 has ended");
  expect(await scene.ask("limits", {})).toEqual([{ target: idOf(zk), rate: 5 }]);
  await zk.close();
  await until(async () => (await scene.ask("limits", {})).length === 0);
  await expect(scene.ask("limit", { target: "0x1234", rate: 5 })).rejects.toMatchObject({ code: Code.NoNode });
});

test("limits and settings survive a restart of all, and lock out everybody but the operator", async () => {
  await scene.ask("limit", { target: "0.0.0.0/0", rate: 0 });
  await scene.ask("limit", { target: "digest:oncall", rate: 0 });
  await scene.ask("set", { name: "maxcnxns", value: "1" });
  await Promise.all(scene.ensemble.servers.map((server) => server.stop()));
  await Promise.all(scene.ensemble.servers.map((server) => server.start()));
  await scene.settled();
  for (const options of [{}, login("oncall"), { ...login("app"), isOperatorTool: true }]) {
    await expect(scene.client({ ...options, ...BRIEFLY })).rejects.toThrow(ConnectError);
  }
  await scene.ask("lift", { target: "0.0.0.0/0" });
  await scene.ask("lift", { target: "digest:oncall" });

  await scene.client({}, 0);
  await expect(scene.client(BRIEFLY, 0)).rejects.toThrow(ConnectError);
  await askControl(await scene.operator(0), "set", { name: "maxCnxns" });
  await scene.client({}, 0);
});

test("enforceQuota and the log level change on every server, and change back", async () => {
  const zk = await scene.client();
  await zk.create("/small");
  await zk.create("/zookeeper/quota/small/zookeeper_limits", "count=-1,bytes=-1=;countHardLimit=1", { parents: true });
  await zk.create("/zookeeper/quota/small/zookeeper_stats", "count=0,bytes=0");
  await scene.ask("set", { name: "enforceQuota", value: "TRUE" });
  await scene.ask("set", { name: "log-level", value: "error" });
  const { servers } = await scene.ask("settings", {});
  expect(servers).toMatchObject([1, 2, 3].map((id) => ({ id, enforceQuota: true, logLevel: "error", maxCnxns: 0 })));
  const before = scene.log.length;
  await expect(zk.create("/small/more")).rejects.toThrow(QuotaExceededError);

  await scene.ask("set", { name: "enforceQuota" });
  expect(scene.log.slice(before)).toEqual([
    expect.stringMatching(/AUDIT.*operation=set details="enforceQuota as conf/),
  ]);
  await scene.ask("set", { name: "logLevel" });
  expect(await scene.ask("settings", {})).toMatchObject({
    overrides: {},
    servers: Array(3).fill({ logLevel: "info" }),
  });
  await zk.create("/small/more");
});

test("no client can plant, change or delete the node that holds the limits", async () => {
  const root = await scene.client(login("root"));
  await expect(root.create(NODE, '{"limits":[]}')).rejects.toThrow(NoAuthError);
  await scene.ask("limit", { target: "10.0.0.1", rate: 1 });
  const open = [{ scheme: "world", id: "anyone", perms: 31 }];
  const attempts = [root.setData(NODE, ""), root.delete(NODE), root.setACL(NODE, open), root.create(`${NODE}/child`)];
  await Promise.all(attempts.map((attempt) => expect(attempt).rejects.toThrow(NoAuthError)));
  await expect(root.create("/forged", "", { acl: (await root.getACL(NODE)).acl })).rejects.toThrow("ACL is invalid");
  await scene.ask("lift", { target: "10.0.0.1" });
});

test("zoo.cfg cannot make everybody an operator, or hold an operator's password", () => {
  const load = (value: string) => loadConfig({ defines: [`zabra.operator.a=${value}`] }).security.operators;
  expect(load("x509:CN=a,O=b  # the pager")).toEqual([{ scheme: "x509", id: "CN=a,O=b" }]);
  expect(() => load("world:anyone")).toThrow("must name somebody");
  expect(() => load("alice")).toThrow("must be scheme:id");
  expect(() => load("digest:alice:secret")).toThrow(/^(?!.*secret).*with no password/);
  expect(loadConfig({}).security.operators).toEqual([]);
});

test("the commands print tables and JSON, and exit with their causes", async () => {
  const zabra = async (line: string, auth = "digest:oncall:secret") => {
    const env = { ZABRA_SERVER: scene.ensemble.connectString, ZABRA_AUTH: auth };
    await using program = new Program([process.execPath, ZABRA_MAIN, ...line.split(" ")], env);
    return [await program.finish(), program.output] as const;
  };
  const zk = await scene.client(login("e\x1bvil"));
  await zk.create("/mine", "", { ephemeral: true });
  const [refused, listed, limited, set, slip, top] = await Promise.all([
    zabra("top", "digest:app:secret"),
    zabra("sessions --path /mine"),
    zabra("limit 10.0.0.0/8 --rate 5 --for 10m"),
    zabra("--json config set maxClientCnxns 500"),
    zabra("kill --address 127.0.0.0/8"),
    zabra("top --seconds 1 --json"),
  ]);
  expect(refused).toEqual([8, expect.stringContaining("zabra.operator.<name>")]);
  expect(listed[1]).toMatch(
    new RegExp(`${idOf(zk)} +connected +127.0.0.1:\\d+ +\\d +digest:e\\\\u001bvil .* 1 +/mine\n$`),
  );
  expect(limited).toEqual([0, "10.0.0.0/8 gets 5 requests a second on each server, for 10m.\n"]);
  expect(set).toEqual([0, '{"maxClientCnxns":500}\n']);
  expect(slip[0]).toBe(2);
  expect(JSON.parse(top[1])).toMatchObject({ seconds: 1, missing: [], paths: expect.any(Array) });

  const [operator, id] = [await scene.operator(), idOf(zk)];
  const [limits, killed] = await Promise.all([zabra("limit"), zabra("kill 0x1234")]);
  expect(limits[1]).toMatch(/10.0.0.0\/8 +5\/s +in (10m|9m\d+s)/);
  expect(killed).toEqual([4, "zabra: There is no session 0x1234.\n"]);
  const [status, output] = await zabra("kill --address 127.0.0.1");
  expect([status, output]).toEqual([0, expect.stringContaining(`Killed ${id}. Its ephemerals go in 30 s.`)]);
  expect(output).not.toContain(idOf(operator));
});
