import { describe, expect, test } from "vitest";
import { CreateFlag } from "../../src/protocol/codes.ts";
import { CALM_SETTINGS, Calm, smallLimits } from "./calm.ts";
import { SETTINGS } from "./cluster.ts";
import { withBug } from "./planted.ts";
import { paths, Stage } from "./stage.ts";
import { Storms } from "./storms.ts";

/** Whether a bug shows depends on the order of events, so it is given a few seeds. */
const SEEDS = [1, 2, 3, 4, 5, 6, 7, 8];

const calmStage = (seed = 1, stepHeapBytes = 2 ** 30) =>
  new Stage(3, { ...CALM_SETTINGS, ...smallLimits(stepHeapBytes) }, seed);

function weather(kind: string, stage = calmStage()): Stage {
  const storms = new Storms(stage);
  stage.calm = new Calm(stage, storms);
  storms.begin(kind);
  stage.until("the end of the storm", () => !storms.isRaging);
  stage.settle();
  return stage;
}

test.each([
  ["herd of listings", "a turn has no budget", /took a turn/],
  ["herd restoring watches", "a turn has no budget", /took a turn/],
  ["fan-out", "all events are written in one step", /took a turn/],
  ["mass expiry", "all overdue sessions expire in one step", /took a turn/],
  ["huge session", "no heartbeat comes from within a long step", /load alone has broken up the ensemble/],
  ["huge multi", "no heartbeat comes from within a long step", /load alone has broken up the ensemble/],
])("a %s disturbs nobody, unless %s", (kind, bug, complaint) => {
  const stage = weather(kind);
  expect([stage.timesReached(kind), stage.epoch]).toEqual([1, 1]);
  expect(() => withBug(bug, () => SEEDS.map((seed) => weather(kind, calmStage(seed))))).toThrow(complaint);
});

describe("a long step behind a backlog on the quorum port", () => {
  /** Both ends of each follower's link, the follower's own first. */
  const quorumSockets = ({ cast }: Stage) =>
    cast.slice(1).flatMap(({ replica }) => {
      const socket = replica.replication.role.link.link;
      return [socket, socket.peer];
    });

  test.each(["huge multi", "huge session"])("disturbs nobody, if it is a %s", (kind) => {
    for (const seed of SEEDS) {
      const stage = calmStage(seed);
      for (const socket of quorumSockets(stage)) socket.hasBacklog = true;
      weather(kind, stage);
      expect([stage.timesReached(kind), stage.epoch]).toEqual([1, 1]);
    }
  });

  test.each([
    ["leader", 0],
    ["follower", 1],
  ])("buys a %s five timeouts, and no more if its link is dead", (_, index) => {
    const stage = calmStage();
    const [leader, follower] = stage.cast;
    const busy = stage.cast[index];
    // One that is not read stays silent. The leader's end is paused for a busy follower, and the other way round.
    const deaf = quorumSockets(stage)[index];
    const listener = busy === leader ? follower : leader;
    deaf.pause();
    const since = stage.world.now;
    const isGivenUp = () => !listener.process.sockets.has(deaf);
    while (!isGivenUp() && stage.world.now - since < 10 * SETTINGS.leaderTimeout) {
      busy.process.enter(() => busy.replica.replication.sayBusy());
      stage.world.run(SETTINGS.heartbeatInterval, isGivenUp);
    }
    expect(Math.round((stage.world.now - since) / SETTINGS.leaderTimeout)).toBe(5);
  });

  test("is waited for even if it says so only once, and an earlier message comes after that", () => {
    const stage = calmStage();
    const [leader] = stage.cast;
    const { links, role } = leader.replica.replication;
    leader.process.enter(() => {
      links.sayBusy();
      stage.world.now += SETTINGS.heartbeatInterval;
      for (const { link } of role.learners) {
        link.send({ type: "commit", zxid: stage.ledger.last });
        link.flush();
      }
      stage.world.now += 3 * SETTINGS.leaderTimeout;
    });
    stage.world.run(10 * SETTINGS.leaderTimeout);
    expect([stage.leader?.id, stage.epoch]).toEqual([leader.id, 1]);
  });

  test("does not slow a failover once it is over", () => {
    const stage = calmStage();
    const [leader] = stage.cast;
    leader.process.enter(() => leader.replica.replication.sayBusy());
    stage.world.run(SETTINGS.leaderTimeout);
    leader.losePower();
    expect(stage.world.run(3 * SETTINGS.leaderTimeout, () => stage.epoch === 2)).toBe(true);
  });
});

test.each(SEEDS)("a status from before a long step does not make a restarted server suspect a twin (%i)", (seed) => {
  const stage = calmStage(seed);
  const [, witness, restarted] = stage.cast;
  restarted.losePower();
  restarted.start();
  const links = () => restarted.replica?.replication.links;
  stage.until("a stale status", () => links()?.subscriptions.get(witness.id)?.hearsTwinSince !== undefined);
  witness.process.enter(() => {
    for (let beat = 0; beat < 14; beat++) {
      stage.world.now += SETTINGS.heartbeatInterval;
      witness.replica.replication.sayBusy();
    }
  });
  expect(stage.world.run(10 * SETTINGS.leaderTimeout, () => links().witnessOfTwin() !== undefined)).toBe(false);
});

test("a write does not wait for the end of a mass expiry, even if each close fills the leader's window", () => {
  const stage = new Stage(3, smallLimits(2 ** 30));
  const [leader] = stage.cast;
  const owners = paths("/s", 6).map((prefix) => {
    const owner = stage.clientOn(leader);
    for (const path of paths(`${prefix}-`, 70)) {
      owner.send({ type: "create", path, data: "", flags: CreateFlag.ephemeral });
    }
    stage.until("its ephemerals", () => owner.outstanding === 0);
    return owner.session;
  });
  const polite = stage.clientOn(leader);
  for (const session of owners) {
    stage.ledger.excuse(session);
    leader.process?.enter(() => leader.replica?.expireSession(session));
  }
  stage.ask(polite, { type: "setData", path: "/", data: "polite" });
  const writtenAt = polite.lastZxid;
  const closes = () => owners.flatMap((session) => stage.ledger.sessions.get(session)?.closedAt ?? []);
  stage.until("the end of the expiry", () => closes().length === owners.length);
  expect(closes().filter((zxid) => zxid < writtenAt)).toHaveLength(1);
});

describe("a session that is too large for one transaction", () => {
  const owned = paths("/e", 8);

  test("is closed in slices, with no election", () => {
    const stage = weather("huge session", calmStage(1, 1000));
    expect([stage.timesReached("session closed in slices"), stage.epoch]).toEqual([1, 1]);
  });

  /** Interrupts the close after its first slice, and lets the client try to come back. */
  function interruptClose(ending: string, interruption: string, seed: number): void {
    const stage = new Stage(3, { ...smallLimits(20), snapCount: 4 }, seed);
    const [leader, follower] = stage.cast;
    const client = stage.clientOn(follower);
    for (const path of owned) stage.ask(client, { type: "create", path, data: "", flags: CreateFlag.ephemeral });
    const { session } = client;
    const record = stage.ledger.sessions.get(session);
    stage.ledger.excuse(session);
    if (ending === "close") client.send({ type: "closeSession" });
    else leader.process?.enter(() => leader.replica?.expireSession(session));
    stage.world.run(1000, () => record?.closingAt !== undefined);
    expect(record?.closedAt).toBeUndefined();

    const victims = interruption === "blackout" ? stage.servers : [leader];
    for (const server of victims) server.losePower();
    for (const server of victims) server.start();
    stage.until("the client to give up", () => client.session !== session);
    stage.until("the session's end", () => record?.closedAt !== undefined);
    stage.settle();
    expect(owned.filter((path) => stage.has(follower, path))).toEqual([]);
  }

  test.each([
    ["close", "failover"],
    ["expiry", "failover"],
    ["expiry", "blackout"],
  ])("is never resumed once its %s has begun, even after a %s", (ending, interruption) => {
    const run = () => SEEDS.map((seed) => interruptClose(ending, interruption, seed));
    run();
    const bug = "a session that has lost some of its ephemerals outlives its leader";
    expect(() => withBug(bug, run)).toThrow("has resumed a session that had ended");
  });
});
