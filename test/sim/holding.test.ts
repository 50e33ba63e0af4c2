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
