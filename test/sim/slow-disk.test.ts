import { expect, test } from "vitest";
import { SETTINGS } from "./cluster.ts";
import { Stage } from "./stage.ts";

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
