import { describe, expect, test, vi } from "vitest";
import { SNAPSHOT_BACKLOG_BYTES } from "../../src/contracts/journal.ts";
import { SETTINGS } from "./cluster.ts";
import { paths, replicaOf, SHORT_LOG, Stage } from "./stage.ts";

/** Each fsync of the leader takes between a quarter of a leader timeout and two and a half. */
function withSlowLeader() {
  const stage = new Stage(3, { syncLimit: 50 });
  const [leader, follower] = stage.cast;
  const client = stage.clientOn(follower);
  leader.disk.latency = 2.5 * SETTINGS.leaderTimeout;
  const write = (): number => {
    const startedAt = stage.world.now;
    stage.ask(client, { type: "setData", path: "/", data: "x" });
    return stage.world.now - startedAt;
  };
  return { stage, leader, client, write };
}

test("writes do not wait for the leader's slow disk", () => {
  const { stage, leader, write } = withSlowLeader();
  expect(Math.max(...Array.from({ length: 20 }, write))).toBeLessThan(20);
  expect(stage.leader).toBe(leader);
});

test("a leader whose disk stays slow hands over, and other servers' clients stay connected", () => {
  const { stage, leader, client, write } = withSlowLeader();
  const connections = stage.timesReached("resumed session");
  for (let left = 1000; left > 0 && stage.leader === leader; left--) write();
  write();
  expect(stage.leader).not.toBe(leader);
  expect(leader.logged).toContain("No longer leading, because its own disk stays slow");
  expect([client.isConnected, stage.timesReached("resumed session")]).toEqual([true, connections]);
});

test("one slow fsync costs a leader nothing", () => {
  const { stage, leader, write } = withSlowLeader();
  leader.disk.latency = 1;
  leader.disk.stalledUntil = stage.world.now + 2.5 * SETTINGS.leaderTimeout;
  for (let left = 200; left > 0; left--) write();
  expect(stage.leader).toBe(leader);
});

describe("a follower whose disk hangs while it takes a snapshot", () => {
  const VALUE_BYTES = 900_000;

  function withLaggardDown(settings = {}) {
    const stage = new Stage(3, { ...SHORT_LOG, initLimit: 50, syncLimit: 50, ...settings });
    const [leader, laggard, other] = stage.cast;
    laggard.kill();
    const client = stage.clientOn(leader);
    for (const path of paths("/big", 14)) stage.ask(client, { type: "create", path, data: "x".repeat(VALUE_BYTES) });
    replicaOf(leader).store.snapshots.request();
    stage.world.run(300);
    return { stage, leader, laggard, other };
  }

  function inMidSnapshot() {
    const { stage, leader, laggard, other } = withLaggardDown();
    laggard.start();
    const { replication } = replicaOf(laggard);
    stage.until("the snapshot to begin", () => replication.role?.phase.into !== undefined);
    laggard.disk.stalledUntil = Infinity;
    const learner = replication.role;
    stage.world.run(5 * SETTINGS.leaderTimeout);
    return { stage, leader, laggard, other, replication, learner };
  }

  test("holds only so much of it, keeps its link, and goes on with the disk", () => {
    const { stage, leader, laggard, replication, learner } = inMidSnapshot();
    const { backlog } = learner.phase.into.file;
    expect(backlog).toBeGreaterThan(SNAPSHOT_BACKLOG_BYTES);
    expect(backlog).toBeLessThan(SNAPSHOT_BACKLOG_BYTES + 2 * VALUE_BYTES);
    stage.create(leader, "/meanwhile");
    laggard.disk.mend();
    stage.settle();
    expect(replication.role).toBe(learner);
    expect([stage.has(laggard, "/big13"), stage.has(laggard, "/meanwhile")]).toEqual([true, true]);
  });

  test("confirms no round whose count of notices it has not recorded", () => {
    const { stage, leader, laggard, other } = withLaggardDown({ heartbeatInterval: 100, leaderTimeout: 1000 });
    const leading = replicaOf(leader).replication.role;
    const confirmed = vi.fn();
    const addLearner = leading.addLearner.bind(leading);
    // A round begins while the laggard is in discovery, and nobody else can answer it.
    leading.addLearner = (...arrival) => {
      addLearner(...arrival);
      stage.isolate([other]);
      leading.rounds.whenConfirmed(confirmed);
    };
    laggard.start();
    const { replication } = replicaOf(laggard);
    stage.until("the snapshot to begin", () => replication.role?.phase.into !== undefined);
    laggard.disk.stalledUntil = Infinity;
    stage.world.run(500);
    expect([replication.role.link.isPaused, confirmed.mock.calls]).toEqual([true, []]);
    laggard.disk.mend();
    stage.until("the round to be confirmed", () => confirmed.mock.calls.length > 0);
  });

  test("finds the next leader if that one dies meanwhile", () => {
    const { stage, leader, laggard, other } = inMidSnapshot();
    leader.losePower();
    laggard.disk.mend();
    stage.settle([laggard, other]);
    expect(stage.has(laggard, "/big13")).toBe(true);
  });

  test("gives up on the leader in the end, and tries again", () => {
    const { stage, laggard } = inMidSnapshot();
    stage.world.run(50 * SETTINGS.tickTime);
    expect(laggard.logged.join("\n")).toContain("Gave up on server");
    laggard.disk.mend();
    stage.settle();
  });
});
