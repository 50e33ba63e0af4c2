import { describe, expect, test } from "vitest";
import { BatchBuilder } from "../../src/contracts/batch.ts";
import type { Learner } from "../../src/zab/learner.ts";
import { markHarmed } from "./damage.ts";
import type { Server } from "./server.ts";
import { paths, replicaOf, SHORT_LOG, Stage } from "./stage.ts";

const SEEDS = [1, 2, 3, 4, 5];

/** Each leaves one server down, which will have to catch up in that way. */
const WAYS: Record<string, () => { stage: Stage; laggard: Server }> = {
  "DIFF from disk": () => fallBehind(new Stage(3)),
  SNAP: () => fallBehind(new Stage(3, SHORT_LOG)),
  TRUNC: () => {
    const stage = new Stage(3, { preAllocBytes: 200 });
    const laggard = stage.strandProposal("/lost");
    stage.create(stage.cast[0], "/n0");
    return { stage, laggard };
  },
};

function fallBehind(stage: Stage): { stage: Stage; laggard: Server } {
  const [leader, laggard] = stage.cast;
  const owner = stage.clientOn(leader);
  stage.ask(owner, { type: "create", path: "/lost", data: "", flags: 1 });
  stage.settle();
  laggard.kill();
  stage.ask(owner, { type: "closeSession" });
  owner.vanish();
  stage.create(leader, ...paths("/n", 6));
  stage.world.run(40);
  return { stage, laggard };
}

/** It must agree with the model now, and again from its own files alone. */
function expectWhole(stage: Stage, server: Server): void {
  stage.settle();
  server.losePower();
  server.start();
  stage.settle();
  expect([stage.has(server, "/n0"), stage.has(server, "/lost")]).toEqual([true, false]);
}

/** Makes that step of the running process go wrong, and tells whether it got so far. */
function mishapAt(server: Server, steps: number, mishap: string): () => boolean {
  let hasHappened = false;
  const blow = () => {
    hasHappened = true;
    if (mishap === "power loss") server.losePower();
    else if (mishap === "kill") server.kill();
    else server.disk.syncsBeforeFailure = 0;
  };
  if (server.process) server.process.fuse = { steps, blow };
  server.cluster.onDown = () => server.cluster.world.after(1, () => server.start());
  return () => {
    if (server.process) server.process.fuse = undefined;
    server.disk.mend();
    return hasHappened;
  };
}

describe.each(Object.keys(WAYS))("a server that catches up by %s", (way) => {
  test.each(["power loss", "kill", "failed fsync"])("ends up whole after a %s at any step", (mishap) => {
    for (let step = 0; ; step++) {
      const { stage, laggard } = WAYS[way]();
      laggard.start();
      stage.world.run(1000, () => laggard.replica?.replication.role !== undefined);
      const happened = mishapAt(laggard, step, mishap);
      stage.settle();
      const isLast = !happened();
      expectWhole(stage, laggard);
      expect(stage.timesReached(way)).toBeGreaterThan(0);
      if (isLast) return expect(step).toBeGreaterThan(5);
    }
  });

  test("ends up whole when the link is cut after any packet", () => {
    for (let packets = 0; ; packets++) {
      const { stage, laggard } = WAYS[way]();
      let left = packets;
      stage.network.fragmentation = 1;
      stage.network.onDelivery = (socket) => {
        const isFromLeader = socket.place === laggard.id && socket.peer.place === stage.leader?.id;
        if (isFromLeader && !laggard.isServing && left-- === 0) socket.reset();
      };
      laggard.start();
      stage.settle();
      stage.network.onDelivery = undefined;
      expectWhole(stage, laggard);
      if (left >= 0) return expect(packets).toBeGreaterThan(5);
    }
  });

  test("passes on the whole history when it leads", () => {
    const { stage, laggard } = WAYS[way]();
    const third = stage.cast.slice(1).find((server) => server !== laggard) as Server;
    const [leader] = stage.cast;
    laggard.start();
    stage.settle();
    third.kill();
    stage.create(laggard, "/later");
    leader.kill();
    third.start();
    stage.settle([laggard, third]);
    expect(stage.leader).toBe(laggard);
    expect([stage.has(third, "/n0"), stage.has(third, "/later")]).toEqual([true, true]);
  });
});

test.each(SEEDS)("what was served survives a quorum's power loss just as it acknowledges a new leader (%i)", (seed) => {
  const stage = new Stage(3, {}, seed);
  const [leader, ahead, behind] = stage.cast;
  behind.kill();
  stage.create(leader, ...paths("/n", 5));
  leader.losePower();
  behind.start();
  const { epoch } = stage;
  expect(stage.world.run(5000, () => stage.epoch > epoch)).toBe(true);
  for (const server of [ahead, behind]) server.losePower();
  for (const server of [ahead, behind]) server.start();
  stage.settle([ahead, behind]);
  expect(stage.has(behind, "/n4")).toBe(true);
});

test("a new epoch on a server with a short log never outranks a complete log, wherever it crashes", () => {
  for (let step = 0; step < 40; step++) {
    const stage = new Stage(3, {}, step);
    const [leader, ahead, behind] = stage.cast;
    behind.kill();
    stage.create(leader, "/n0", "/n1");
    leader.kill();
    behind.start();
    stage.world.run(1000, () => behind.replica?.replication.role !== undefined);
    const happened = mishapAt(behind, step, "power loss");
    stage.world.run(1000, () => !behind.process);
    expect(happened()).toBe(true);
    stage.onDown = () => {};
    ahead.kill();
    leader.start();
    stage.settle([leader, behind]);
    expect(stage.has(behind, "/n1")).toBe(true);
  }
});

test.each([{}, SHORT_LOG])("a follower joins under constant writes, and there is no election (%o)", (settings) => {
  const stage = new Stage(3, settings);
  const [leader, follower, joiner] = stage.cast;
  joiner.kill();
  const workload = stage.load(leader, follower);
  stage.world.run(200);
  joiner.start();
  stage.until("it to serve", () => joiner.isServing);
  stage.world.run(100);
  workload.isRunning = false;
  stage.settle();
  expect(stage.epoch).toBe(1);
});

test.each(SEEDS)("a server whose role ends with a write in flight votes only once that is on disk (%i)", (seed) => {
  const stage = new Stage(3, {}, seed);
  const [leader, slow, other] = stage.cast;
  const workload = stage.load(leader);
  slow.disk.stalledUntil = stage.world.now + 250;
  stage.world.run(50);
  leader.kill();
  workload.isRunning = false;
  stage.world.run(150);
  expect(replicaOf(slow).store.durable).toBeLessThan(replicaOf(slow).store.last);
  expect(replicaOf(other).whyNotServing()).toContain(`server ${slow.id} is waiting for its disk`);
  stage.settle([slow, other]);
});

test("a batch after a gap is refused, and so is a cut below the commit point", () => {
  const stage = new Stage(3);
  stage.create(stage.cast[0], "/n0");
  stage.settle();
  const { replication, store } = replicaOf(stage.cast[1]);
  const { last } = store;
  const builder = new BatchBuilder();
  builder.add();
  expect(() => (replication.role as Learner).batch(builder.close(last + 1n, last + 2n, last))).toThrow(
    "does not follow",
  );
  expect(() => store.truncate(last - 1n)).toThrow("above the commit point");
  expect(store.last).toBe(last);
});

test("a gap in the log is found at start-up, and mended from the leader", () => {
  const stage = new Stage(3, { preAllocBytes: 200 });
  const [leader, follower] = stage.cast;
  stage.create(leader, ...paths("/n", 8));
  follower.kill();
  const { disk } = follower;
  const second = [...disk.files().keys()].filter((name) => name.endsWith(".log"))[1];
  disk.medium.put(disk.logPath, second, undefined);
  markHarmed(follower, `${second} is lost`);
  follower.start();
  expectWhole(stage, follower);
  expect(follower.logged.join("\n")).toMatch(/the log stops at zxid \w+, and goes on only after/);
});

test("a spell of read-only service shows nothing uncommitted, and loses nothing", () => {
  const stage = new Stage(3, { readOnlyMode: true });
  stage.create(stage.cast[0], "/n0");
  const loner = stage.strandProposal("/lost");
  stage.isolate([loner]);
  loner.start();
  const reader = stage.addClient(3000);
  Object.assign(reader, { hosts: [loner], acceptsReadOnly: true });
  expect(stage.ask(reader, { type: "exists", path: "/lost" })).toBe("NoNode");
  expect(stage.ask(reader, { type: "create", path: "/no", data: "" })).toBe("NotReadOnly");
  expect(replicaOf(loner).role).toBe("read-only");
  stage.create(stage.cast[0], "/meanwhile");
  stage.network.heal();
  expectWhole(stage, loner);
  expect(stage.has(loner, "/meanwhile")).toBe(true);
});

test.each(["power loss", "failed fsync"])(
  "a lone server restarts unaided after a %s in any epoch or snapshot write",
  (mishap) => {
    for (let step = 0; ; step++) {
      const stage = new Stage(1, SHORT_LOG, step);
      const [server] = stage.servers;
      stage.create(server, "/n0");
      server.kill();
      server.start();
      const happened = mishapAt(server, step, mishap);
      stage.settle();
      const { snapshots } = replicaOf(server).store;
      snapshots.request();
      stage.world.run(60);
      const isLast = !happened();
      expectWhole(stage, server);
      if (isLast) return expect(snapshots.newest?.file.zxid).toBeGreaterThanOrEqual(2n << 32n);
    }
  },
);

test("a follower that stops reading in mid-snapshot delays no commit, and is sent no more", () => {
  const stage = new Stage(3, { ...SHORT_LOG, leaderTimeout: 1000 });
  const [leader, laggard] = stage.cast;
  laggard.kill();
  const client = stage.clientOn(leader);
  for (const path of paths("/big", 12)) stage.ask(client, { type: "create", path, data: "x".repeat(250_000) });
  replicaOf(leader).store.snapshots.request();
  stage.world.run(100);
  laggard.start();
  stage.world.run(5000, () => stage.timesReached("SNAP") > 0);
  laggard.pause();
  const pausedAt = stage.world.now;
  stage.create(leader, ...paths("/n", 5));
  expect(stage.world.now - pausedAt).toBeLessThan(100);
  stage.world.run(300);
  const held = [...(leader.process?.sockets ?? [])].map((socket) => socket.heldBytes);
  expect(Math.max(...held)).toBeGreaterThan(250_000);
  expect(Math.max(...held)).toBeLessThan(1_100_000);
  laggard.process?.resume();
  expectWhole(stage, laggard);
});
