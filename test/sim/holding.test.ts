/** Clients through elections. The ledger checks that each write takes effect once, in order, and with its true reply. */
import { expect, test } from "vitest";
import { membershipOf, SETTINGS } from "./cluster.ts";
import type { Server } from "./server.ts";
import { Stage } from "./stage.ts";

const STRIKES: Record<string, (leader: Server, stage: Stage) => () => void> = {
  killed: (leader) => {
    leader.kill();
    return () => leader.start();
  },
  frozen: (leader) => {
    leader.pause();
    return () => leader.process?.resume();
  },
  "cut off": (leader, stage) => {
    stage.isolate([leader]);
    return () => stage.network.heal();
  },
  stopped: (leader) => {
    leader.stop();
    return () => leader.start();
  },
};

const reconnects = (stage: Stage): number => stage.timesReached("resumed session");

test.each([1, 2, 3, 4])("a client keeps its connection through twelve elections of all kinds (seed %i)", (seed) => {
  const stage = new Stage(3, {}, seed, membershipOf(3, 1));
  const observer = stage.servers[3];
  const client = stage.clientOn(observer);
  const calls = [];
  for (const strike of Array(3).fill(Object.values(STRIKES)).flat()) {
    const leader = stage.leader as Server;
    for (let left = 6; left > 0; left--) {
      calls.push(client.send({ type: "setData", path: "/", data: "x" }), client.send({ type: "getData", path: "/" }));
      stage.world.run(0.7);
    }
    const mend = strike(leader, stage);
    stage.until("a new leader", () => stage.leader !== undefined && stage.leader !== leader);
    stage.until("the replies", () => client.outstanding === 0);
    mend();
    stage.settle();
    stage.world.run(SETTINGS.leaderTimeout);
  }
  expect([reconnects(stage), client.acknowledgedWrites]).toEqual([0, calls.length / 2]);
});

test("a deposed leader that comes back in time keeps its clients too", () => {
  const stage = new Stage(3);
  const [leader] = stage.cast;
  const client = stage.clientOn(leader);
  stage.world.run(100);
  leader.pause();
  const call = client.send({ type: "create", path: "/n", data: "x" });
  stage.until("a new leader", () => stage.leader !== leader);
  leader.process?.resume();
  stage.until("the reply", () => call.reply !== undefined);
  expect([call.reply, reconnects(stage)]).toEqual([expect.stringMatching(/^\/n/), 0]);
});

test.each([1, 2, 3, 4])("a follower whose link to the leader breaks keeps its clients (seed %i)", (seed) => {
  const stage = new Stage(3, {}, seed);
  const follower = stage.cast[1];
  const client = stage.clientOn(follower);
  for (const server of stage.servers) server.disk.latency = server === follower ? 0.3 : 10;
  for (let round = 0; round < 5; round++) {
    for (let left = 6; left > 0; left--) {
      client.send({ type: "setData", path: "/", data: "x" });
      stage.world.run(0.7);
    }
    follower.replica?.replication.role.link.link.reset();
    stage.until("the replies", () => client.outstanding === 0);
  }
  expect([stage.epoch, reconnects(stage), client.acknowledgedWrites]).toEqual([1, 0, 30]);
});

const DEFAULT_TIMING = {
  ...{ tickTime: 2000, heartbeatInterval: 100, leaderTimeout: 1000, suspectLeaderAfter: 450 },
  containerCheckInterval: 60_000,
};

/** How long a write waits when the leader freezes. */
function gapAfterFreeze(stage: Stage): number {
  const client = stage.clientOn(stage.cast[1], 30_000);
  stage.world.run(3000);
  const frozenAt = stage.world.now;
  stage.leader?.pause();
  stage.ask(client, { type: "setData", path: "/", data: "x" });
  return stage.world.now - frozenAt;
}

test.each([3, 5])("a frozen leader of %i is replaced within 600 ms, unless a timeout is set", (voters) => {
  expect(gapAfterFreeze(new Stage(voters, DEFAULT_TIMING))).toBeLessThan(600);
  expect(gapAfterFreeze(new Stage(voters, { ...DEFAULT_TIMING, suspectLeaderAfter: undefined }))).toBeGreaterThan(900);
});

test("one follower's lost packets, a long way and a starved leader cause no election", () => {
  const stage = new Stage(3, DEFAULT_TIMING);
  const [leader, follower] = stage.cast;
  stage.network.cut(leader.id, follower.id);
  stage.world.run(800);
  stage.network.heal();
  // A round trip then takes 100 ms on average, and up to 180.
  stage.network.latency = 90;
  stage.world.run(20_000);
  stage.network.latency = 1;
  for (const pause of [150, 300, 600, 700, 200, 700]) {
    leader.pause();
    stage.world.run(pause);
    leader.process?.resume();
    stage.world.run(150);
  }
  expect([stage.timesReached("election won"), stage.timesReached("learner synced")]).toEqual([1, 2]);
});

test("a server that is cut off answers nothing without a leader, and lets its clients go", () => {
  const stage = new Stage(3);
  const follower = stage.cast[1];
  const client = stage.clientOn(follower);
  stage.world.run(100);
  stage.isolate([follower]);
  stage.until("the loss of its leader", () => !follower.isServing);
  const ping = client.send({ type: "ping" });
  stage.world.run(SETTINGS.leaderTimeout);
  expect([ping.reply, client.isConnected]).toEqual([undefined, true]);
  stage.world.run(1.5 * SETTINGS.leaderTimeout);
  expect([ping.reply, client.isConnected]).toEqual(["ConnectionLoss", false]);
});

test("a server that has missed a session's move does not send its old write to the next leader", () => {
  const stage = new Stage(3);
  const [leader, stale, other] = stage.cast;
  const client = stage.clientOn(stale);
  stage.world.run(100);
  for (const [from, to] of [
    [leader, stale],
    [stale, leader],
  ])
    stage.network.cut(from.id, to.id);
  client.send({ type: "create", path: "/late", data: "x" });
  stage.world.run(5);
  client.disconnect(true);
  client.hosts = [other];
  client.connect(other);
  stage.until("the move", () => client.isConnected);
  client.vanish();
  leader.losePower();
  stage.settle([stale, other]);
  stage.world.run(300);
  expect(stage.has(other, "/late")).toBe(false);
});

test("a session that is resumed with a longer timeout keeps it under the next leader", () => {
  const stage = new Stage(3);
  const [leader, other] = stage.cast;
  const client = stage.clientOn(other, 400);
  client.timeout = 4000;
  client.hosts = [leader];
  client.connect(leader);
  stage.ask(client, { type: "ping" });
  leader.pause();
  stage.world.run(2000);
  expect(stage.ledger.sessions.get(client.session)?.endedAt).toBeUndefined();
});

test("a reply that was withheld does not leave with the hang-up", () => {
  const stage = new Stage(3);
  const [leader] = stage.cast;
  const client = stage.clientOn(leader, 12_000);
  stage.ask(client, { type: "ping" });
  leader.pause();
  stage.world.run(5000);
  const ping = client.send({ type: "ping" });
  stage.isolate([leader]);
  leader.process?.resume();
  stage.until("the hang-up", () => ping.reply !== undefined);
  expect(ping.reply).toBe("ConnectionLoss");
});

test.each([1, 2, 3, 4])("of two claims at once, only one server keeps the session (seed %i)", (seed) => {
  const stage = new Stage(3, {}, seed);
  const [leader, first, second] = stage.cast;
  const client = stage.clientOn(leader);
  client.hosts = [second];
  client.connect(first);
  stage.world.run(0.5);
  client.disconnect(true);
  client.connect(second);
  stage.world.run(200);
  expect(stage.servers.filter(({ replica }) => replica?.frontend.connections.ofSession(client.session))).toEqual([
    second,
  ]);
});

test.each([1, 2, 3, 4])("a server that a client has just left does not take its session back (seed %i)", (seed) => {
  const stage = new Stage(3, DEFAULT_TIMING, seed);
  const [leader, next, left] = stage.cast;
  const client = stage.clientOn(left);
  stage.ask(client, { type: "ping" });
  client.hosts = [next];
  client.connect(next);
  stage.until("the move", () => client.isConnected);
  stage.world.run(2);
  leader.kill();
  stage.settle([next, left]);
  stage.world.run(200);
  expect(reconnects(stage)).toBe(1);
});

test("clients stay through the first election after a reconfig", () => {
  const stage = new Stage(3, { reconfigEnabled: true }, 1, membershipOf(3, 1));
  const [leader, follower] = stage.cast;
  const client = stage.clientOn(follower);
  stage.ask(client, { type: "reconfig", leaving: "4" });
  stage.world.run(SETTINGS.leaderTimeout);
  leader.kill();
  stage.ask(client, { type: "setData", path: "/", data: "x" });
  expect([stage.timesReached("reconfig"), stage.epoch, reconnects(stage)]).toEqual([1, 2, 0]);
});

test("a server that is stopped answers the writes that it has read", () => {
  const stage = new Stage(3);
  const follower = stage.cast[1];
  const client = stage.clientOn(follower);
  for (const server of stage.servers) server.disk.latency = 20;
  const calls = ["/a", "/b", "/c"].map((path) => client.send({ type: "create", path, data: "x" }));
  stage.until("all to be read", () => follower.replica?.report().clients.outstanding === 3);
  follower.stop();
  stage.until("its exit", () => !follower.process);
  expect(calls.map(({ reply }) => reply?.slice(0, 2))).toEqual(["/a", "/b", "/c"]);
});
