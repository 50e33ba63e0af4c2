import { expect, test } from "vitest";
import { CreateFlag } from "../../src/protocol/codes.ts";
import { memberOf, membershipOf, SETTINGS } from "./cluster.ts";
import { paths, Stage } from "./stage.ts";

const ephemeral = (path: string) => ({ type: "create", path, data: "", flags: CreateFlag.ephemeral }) as const;

test.each(["close", "expiry", "failover"])("creates that race a %s leave no ephemeral without an owner", (race) => {
  for (let seed = 1; seed <= 10; seed++) {
    const stage = new Stage(3, {}, seed);
    const [leader, follower, other] = stage.cast;
    const client = stage.clientOn(follower, 200);
    const { session } = client;
    for (const [index, path] of paths("/e", 20).entries()) {
      client.send(ephemeral(path));
      stage.world.run(0.5);
      if (index !== seed) continue;
      if (race === "expiry") {
        stage.ledger.excuse(session);
        leader.replica?.expireSession(session);
      } else client.send({ type: "closeSession" });
      if (race === "failover") stage.world.after(seed / 3, () => leader.kill());
    }
    client.vanish();
    stage.until("the session's end", () => stage.ledger.sessions.get(session)?.closedAt !== undefined);
    stage.settle(race === "failover" ? [follower, other] : stage.servers);
    expect(stage.timesReached("election won")).toBe(race === "failover" ? 2 : 1);
    expect(paths("/e", 20).filter((path) => stage.has(other, path))).toEqual([]);
  }
});

test("a session that owns 10 MB of paths closes whole, with no election, and all restart", () => {
  const stage = new Stage(3, { preAllocBytes: 2 ** 20, leaderTimeout: 500 });
  const client = stage.clientOn(stage.cast[1]);
  const owned = paths(`/${"e".repeat(100_000)}`, 100);
  for (const path of owned) stage.ask(client, ephemeral(path));
  expect(stage.has(stage.cast[2], owned[0])).toBe(true);
  expect(stage.ask(client, { type: "closeSession" })).toBe("Ok");
  stage.settle();
  expect(stage.epoch).toBe(1);
  for (const server of stage.servers) server.losePower();
  for (const server of stage.servers) server.start();
  stage.settle();
  expect(owned.filter((path) => stage.has(stage.servers[0], path))).toEqual([]);
});

test.each(["follower", "observer"])("reads alone, on a %s, keep a session alive", (role) => {
  const stage = new Stage(3, {}, 1, membershipOf(3, 1));
  const client = stage.clientOn(stage.cast[role === "follower" ? 1 : 3], 200);
  stage.ask(client, ephemeral("/e"));
  for (let reads = 0; reads < 60; reads++) {
    expect(stage.ask(client, { type: "exists", path: "/e" })).not.toBe("NoNode");
    stage.world.run(30);
  }
  expect(stage.timesReached("session expiry")).toBe(0);
});

test("a new leader grants a full timeout, and a client that comes back later is told of its expiry", () => {
  const stage = new Stage(3);
  const [leader, follower] = stage.cast;
  const client = stage.clientOn(follower, 400);
  const { session } = client;
  stage.ask(client, ephemeral("/e"));
  client.isPaused = true;
  stage.world.run(350);
  leader.kill();
  stage.world.run(400);
  expect(stage.has(follower, "/e")).toBe(true);
  stage.world.run(3 * SETTINGS.tickTime);
  expect(stage.has(follower, "/e")).toBe(false);
  client.isPaused = false;
  client.connect(follower);
  expect(stage.world.run(100, () => client.session !== session)).toBe(true);
  expect(client.session).toBe(0n);
});

test("once a session has moved, its old connection is closed and what it still sends has no effect", () => {
  const stage = new Stage(3);
  const [leader, from, to] = stage.cast;
  const client = stage.clientOn(from);
  stage.network.cut(from.id, leader.id);
  client.send({ type: "multi", parts: [{ type: "create", path: "/stale", data: "" }] });
  stage.world.run(5);
  client.disconnect(true);
  client.hosts = [to];
  client.connect(to);
  stage.until("the move", () => client.isConnected);
  stage.network.heal();
  stage.until("the refusal", () => stage.timesReached("SessionMoved") === 1);
  stage.until("the hang-up", () => from.replica?.frontend.connections.all.size === 0);
  expect(stage.ask(client, { type: "create", path: "/fresh", data: "" })).toMatch("/fresh");
  expect(stage.has(leader, "/stale")).toBe(false);
});

test("a client that comes straight back is not closed by the notice of its leaving", () => {
  const stage = new Stage(3);
  const [leader, home, away] = stage.cast;
  const client = stage.clientOn(home);
  stage.network.cut(leader.id, home.id);
  client.connect(away);
  stage.until("the move", () => client.isConnected);
  client.connect(home);
  stage.world.run(3);
  const [socket] = client.sockets;
  stage.network.heal();
  stage.until("the move back", () => client.isConnected);
  expect(client.sockets.has(socket)).toBe(true);
  expect(stage.ask(client, { type: "create", path: "/back", data: "" })).toMatch("/back");
});

test.each([-1e9, 1e9])("stepping the clocks by %i ms expires nothing and elects no one", (step) => {
  const stage = new Stage(3);
  for (const server of stage.servers) stage.clientOn(server, 200);
  for (const server of stage.cast) {
    server.wallClockOffset += step;
    stage.world.run(500);
  }
  expect([stage.epoch, stage.timesReached("session expiry"), stage.timesReached("resumed session")]).toEqual([1, 0, 0]);
});

test("a new session never gets the id of an earlier one, though the clock steps back", () => {
  const stage = new Stage(1);
  const [server] = stage.servers;
  const ids = new Set<bigint>();
  for (let round = 0; round < 3; round++) {
    const client = stage.addClient(3000);
    server.wallClockOffset = -stage.world.now;
    const keepStill = () => {
      server.wallClockOffset = -stage.world.now;
      return client.isConnected;
    };
    stage.world.run(1000, keepStill);
    ids.add(client.session);
    stage.ask(client, { type: "closeSession" });
    client.vanish();
    server.kill();
    server.start();
    stage.settle();
  }
  expect(ids.size).toBe(3);
});

test.each([1, 3])("when the zxid counter of %i servers runs out, sessions, order and connections survive", (size) => {
  const stage = new Stage(size, { transactionsPerEpoch: 25 });
  const client = stage.clientOn(stage.cast[size - 1]);
  stage.ask(client, ephemeral("/e"));
  const calls = paths("v", 100).map((data) => {
    stage.world.run(2);
    return client.send({ type: "setData", path: "/e", data });
  });
  stage.until("all replies", () => client.outstanding === 0);
  expect(calls.map(({ reply }) => Number(/ v(\d+)/.exec(reply ?? "")?.[1]))).toEqual(calls.map((_, at) => at + 1));
  expect(stage.epoch).toBeGreaterThan(2);
  expect(stage.timesReached("resumed session")).toBe(0);
});

test("a leader that is stopped hands over, and the other servers' clients lose no request", () => {
  const stage = new Stage(3);
  const [leader, ...others] = stage.cast;
  const workload = stage.load(...others);
  stage.world.run(50);
  leader.stop();
  expect(stage.world.run(SETTINGS.heartbeatInterval, () => stage.epoch === 2)).toBe(true);
  stage.world.run(100);
  workload.isRunning = false;
  stage.until("all replies", () => stage.clients.every(({ outstanding }) => outstanding === 0));
  expect([leader.process, stage.timesReached("resumed session")]).toEqual([undefined, 0]);
});

test("sessions and ephemerals work on servers with ids from 128 to 254", () => {
  const stage = new Stage(3, {}, 1, { ...membershipOf(3), members: [128, 200, 254].map((id) => memberOf(id)) });
  for (const server of stage.servers) {
    const client = stage.clientOn(server);
    expect(BigInt.asUintN(64, client.session) >> 56n).toBe(BigInt(server.id));
    stage.ask(client, ephemeral("/e"));
    stage.world.run(300);
    expect(stage.has(server, "/e")).toBe(true);
    stage.ask(client, { type: "closeSession" });
    expect(stage.has(server, "/e")).toBe(false);
  }
});

test("a write from before a reconnect takes no effect after it, though two handovers come between", () => {
  const stage = new Stage(3, { leaderTimeout: 1000 });
  const [first, second, abandoned] = stage.cast;
  const handOver = (from, to) => from.process.enter(() => from.replica.handOver(to.id));
  const client = stage.clientOn(abandoned);
  stage.settle();
  stage.network.cut(abandoned.id, first.id);
  stage.network.cut(abandoned.id, second.id);
  client.send({ type: "create", path: "/stale", data: "" });
  stage.world.run(5);
  client.disconnect(true);
  client.isPaused = true;
  handOver(first, second);
  stage.until("the second epoch", () => stage.epoch === 2);
  stage.settle([first, second]);
  client.isPaused = false;
  client.connect(second);
  stage.until("the reconnect", () => client.isConnected);

  // The abandoned server follows the second leader, but gets no word through to it.
  stage.network.heal();
  expect(stage.world.run(100, () => abandoned.isServing)).toBe(true);
  stage.network.cut(abandoned.id, second.id);
  stage.network.lag.set(second.id, 20);
  handOver(second, first);
  stage.until("the third epoch", () => stage.epoch === 3);
  stage.world.run(200);
  expect(stage.has(first, "/stale")).toBe(false);
});
