import { expect, test } from "vitest";
import { secondsIn, spellDuration } from "../../src/base/durations.ts";
import { askControl } from "../../src/client/control.ts";
import { ACL, type Client } from "../../src/client/index.ts";
import { Activity } from "../../src/frontend/extensions/control/activity.ts";
import { SessionLog } from "../../src/frontend/extensions/control/session-log.ts";
import { Tally } from "../../src/frontend/extensions/control/tally.ts";
import { Code, Op } from "../../src/protocol/codes.ts";
import { Reader, viewOf, Writer } from "../../src/protocol/jute.ts";
import { until } from "../support/until.ts";
import { idOf, login, Scene } from "./scene.ts";

const scene = new Scene();
const TOP = { seconds: 1, sort: "requests", rows: 10 } as const;

test("only an operator or the super user may look or act, and a claim to be a tool proves nothing", async () => {
  const wrongPassword = { auth: [{ scheme: "digest", credentials: "oncall:guess" }] };
  for (const options of [{}, login("app"), wrongPassword]) {
    const zk = await scene.client({ ...options, isOperatorTool: true });
    for (const name of ["top", "sessions", "kill", "limit", "lift", "limits", "set", "settings"] as const) {
      await expect(askControl(zk, name, {})).rejects.toMatchObject({ code: Code.NoAuth });
    }
  }
  await scene.logged(/Refused "kill" to 127.0.0.1:\d+, who is no operator/);
  expect(await askControl(await scene.client(login("root")), "limits", {})).toEqual([]);
});

test("malformed requests are refused with their cause", async () => {
  const zk = await scene.operator();
  const requests: [string, object, string][] = [
    ["dance", {}, '"ask" must be one of'],
    ["top", { ...TOP, seconds: 61 }, '"seconds" must be a whole number from 1 to 60'],
    ["sessions", { targets: [7] }, '"targets" must be a list'],
    ["sessions", { targets: [], path: "app" }, "it must start with /"],
    ["sessions", { targets: [], cursor: 99 }, "cut short"],
    ["kill", { sessions: ["10.0.0.1"], now: false }, "by its id"],
    ["limit", { target: "10.0.0.1:2181", rate: 1 }, "Leave out ports"],
    ["limit", { target: "digest:app:secret", rate: 1 }, "and passwords"],
    ["limit", { target: "nosuch:app", rate: 1 }, "Name a session"],
    ["limit", { target: "10.0.0.1", rate: -1 }, '"rate"'],
    ["set", { name: "tickTime", value: "1" }, "Only these can change"],
    ["set", { name: "enforceQuota", value: "yes" }, "takes true or false"],
  ];
  for (const [name, question, cause] of requests) {
    const message = expect.stringContaining(cause);
    await expect(askControl(zk, name as "limits", question)).rejects.toMatchObject({
      code: Code.BadArguments,
      message,
    });
  }
  expect((await zk.getChildren("/zookeeper")).sort()).toEqual(["config", "quota"]);
});

test("top adds up all servers: the reader and its hidden path, the leak's parent, events and errors", async () => {
  const [reader, leaker, watcher] = await Promise.all([0, 1, 2].map((at) => scene.client(login(`c${at}`), at)));
  await reader.create("/hot", "x".repeat(1000), { acl: ACL.creator });
  await reader.create("/leak");
  await watcher.sync();
  const watch = await watcher.addWatch("/leak", () => {});
  let isOver = false;
  const repeat = async (work: () => Promise<unknown>) => {
    while (!isOver) await work();
  };
  const loads = [
    repeat(() => Promise.all(Array.from({ length: 50 }, () => reader.getData("/hot")))),
    repeat(async () => {
      // A session's path is named only if it has over 5/8 of the samples, so the leak must be well above that.
      for (let count = 0; count < 4; count++) await leaker.create(`/leak/${crypto.randomUUID()}`);
      await leaker.multi([{ op: "create", path: `/leak/${crypto.randomUUID()}` }]);
      await leaker.exists("/missing");
    }),
  ];
  const [top, byErrors] = await Promise.all([scene.ask("top", TOP), scene.ask("top", { ...TOP, sort: "errors" })]);
  isOver = true;
  await Promise.all(loads);
  await watch[Symbol.asyncDispose]();

  const [hammering, leaking, watching] = top.sessions;
  expect(hammering).toMatchObject({ session: idOf(reader), logins: ["digest:c0"], path: "/hot", writes: 0 });
  expect(hammering.bytes).toBeGreaterThan(1000 * hammering.reads);
  expect(top.paths[0]).toMatchObject({ path: "/hot", reads: hammering.reads });
  expect(leaking).toMatchObject({ session: idOf(leaker), path: "/leak/*" });
  expect(top.paths[1]).toMatchObject({ path: "/leak/*", writes: leaking.writes });
  expect(watching).toMatchObject({ session: idOf(watcher), reads: 0, path: "/leak" });
  expect(watching.events).toBeGreaterThan(0);
  expect(top.addresses).toEqual([{ address: "127.0.0.1", ...top.total }]);
  expect(byErrors.paths[0].path).toBe("/missing");
  expect(top.missing).toEqual([]);
});

test("a tally keeps the busy among any number of quiet sessions and paths, and counts none too high", () => {
  const tally = new Tally(() => []);
  const sample = { use: 0, weight: 1, bytes: 10, hasFailed: false } as const;
  const read = (session: number, path: string) => {
    tally.count({ session: BigInt(session), link: { address: `host-${session}` } } as never, sample);
    tally.countPath(viewOf(Buffer.from(path)), 0, path.length, false, sample);
  };
  for (let round = 0; round < 50_000; round++) {
    read(1000 + round, `/quiet/${round}`);
    if (round > 10_000 && round % 100 === 0) read(1, `/${"busy".repeat(100)}`);
  }
  const { sessions, addresses, paths, total } = tally.busiest({ ...TOP, rows: Infinity });
  expect(total.reads).toBe(50_399);
  expect([sessions[0].session, addresses[0].address, paths[0].path.slice(-4)]).toEqual(["0x1", "host-1", "bus…"]);
  for (const rows of [sessions, addresses, paths]) {
    expect([rows[0].reads, rows[1].reads]).toEqual([399, 1]);
    expect(rows.length).toBeLessThanOrEqual(4096);
  }
});

test("under heavy load few requests are counted, and the estimates hold even for a client's regular loop", () => {
  let now = 0;
  const activity = new Activity({ now: () => now } as never);
  const tally = new Tally(() => []);
  const connection = { session: 1n, link: { address: "host" } } as never;
  const bodies = ["/a", "/a", "/a", "/b"].map((path) => new Reader(new Writer().string(path).written()));
  expect(activity.wantsNext()).toBe(false);
  activity.open(tally);
  let counted = 0;
  for (now = 50; now <= 2000; now += 50) {
    for (let request = 0; request < 40_000; request++) {
      if (!activity.wantsNext()) continue;
      activity.answered(connection, Op.getData, bodies[request % 4], 0, Code.Ok, 0);
      counted++;
    }
    activity.tick();
  }
  const { total, paths, sessions } = tally.busiest(TOP);
  expect(counted).toBeLessThan(30_000);
  expect(total.reads / 1_600_000).toBeCloseTo(1, 3);
  expect(paths[0].reads / 1_200_000).toBeCloseTo(1, 1);
  expect(sessions[0].path).toBe("/a");
});

test("sessions names a lock's holder first, and knows a client that has left", async () => {
  const [waiter, holder, other] = await Promise.all([0, 1, 2].map((at) => scene.client(login(`c${at}`), at)));
  const held = await holder.create("/lock/n-", "", { ephemeral: true, sequential: true, parents: true });
  await waiter.create("/lock/n-", "", { ephemeral: true, sequential: true });
  await waiter.create("/locked", "", { ephemeral: true });
  await other.create("/lock2", "", { ephemeral: true });
  await waiter.exists(held, { watch: () => {} });
  const id = idOf(holder);
  await holder.detach();

  const line = await until(async () => {
    const listed = await scene.sessions([], "/lock");
    return listed[0].state === "disconnected" && listed;
  });
  expect(line).toMatchObject([
    { session: id, address: "127.0.0.1", server: 2, logins: ["digest:c1"], ephemerals: [{ path: held }] },
    { session: idOf(waiter), state: "connected", server: 1, watches: 1, ephemeralCount: 1, timeout: 30_000 },
  ]);
  expect(Math.abs(Date.now() - line[0].openedAt)).toBeLessThan(60_000);
  expect(await scene.sessions(["127.0.0.0/8", "digest:c2"])).toMatchObject([{ session: idOf(other) }]);
  expect(await scene.sessions(["10.0.0.0/8"])).toEqual([]);
});

test("the log tells of a session's opening, moving and closing, and an expiry names a client whose server is gone", async () => {
  const first = await scene.client(login("app"), 0);
  const moved = idOf(first);
  await (await scene.client({ ...login("app"), session: await first.detach() }, 1)).close();
  await scene.logged(`server 1. Session ${moved} was opened by 127.0.0.1:\\d+ as digest:app$`);
  await scene.logged(`server 2. Session ${moved} was resumed here by 127.0.0.1:\\d+ as digest:app$`);
  await scene.logged(`server 2. Session ${moved} was closed by 127.0.0.1:\\d+ as digest:app$`);

  const follower = scene.ensemble.servers.find(({ role }) => role === "follower") ?? expect.unreachable();
  const zk = await scene.client({ ...login("doomed"), sessionTimeout: 2000 }, follower.id - 1);
  const id = idOf(zk);
  await scene.logged(`Session ${id} was opened`);
  await follower.crash();
  const leader = await scene.operator((await scene.ensemble.leader()).id - 1);
  const listed = await askControl(leader, "sessions", { targets: [id] });
  expect(listed).toMatchObject({ missing: [follower.id], sessions: [{ state: "unknown", server: follower.id }] });
  await scene.logged(`Session ${id} has expired.* Its client was 127.0.0.1:\\d+ as digest:doomed$`);
  await follower.start();
  await scene.settled();
});

test("a listing of several pages has each session once", async () => {
  const clients: Client[] = await Promise.all(Array.from({ length: 260 }, () => scene.client(login("many"))));
  expect((await scene.sessions(["digest:many"])).map(({ session }) => session).sort()).toEqual(
    clients.map(idOf).sort(),
  );
});

test("a flood of sessions sinks to the debug level, and is then counted", () => {
  const lines: string[] = [];
  let now = 0;
  const at = (level: string) => (message: string) => lines.push(`${level} ${message}`);
  const log = new SessionLog({ clock: { now: () => now }, log: { info: at("info"), debug: at("debug") } } as never);
  const client = { address: "::1", port: 5, server: 1, logins: [], connectedAt: 0 };
  for (let count = 0; count < 1000; count++) log.write("session_opened", 1n, client);
  now = 10_000;
  log.tick();
  log.write("session_closed", 1n, client);
  expect(lines.filter((line) => line.startsWith("info"))).toHaveLength(202);
  expect(lines.slice(-2)).toEqual([
    expect.stringContaining("800 more times"),
    "info Session 0x1 was closed by [::1]:5",
  ]);
});

test("durations need a unit", () => {
  expect(["90s", "1h30m", " 2 D", "10", "0s", "1.5h", "5ms", ""].map(secondsIn)).toEqual([
    90,
    5400,
    172_800,
    ...Array(5),
  ]);
  expect([-5, 59_600, 3_725_000, 86_405_000].map(spellDuration)).toEqual(["0s", "1m", "1h2m", "1d"]);
});
