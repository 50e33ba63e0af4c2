import { describe, expect, test } from "vitest";
import { CreateFlag } from "../../src/protocol/codes.ts";
import { CALM_SETTINGS, Calm, smallLimits } from "./calm.ts";
import { withBug } from "./planted.ts";
import { paths, Stage } from "./stage.ts";
import { Storms } from "./storms.ts";

/** Whether a bug shows depends on the order of events, so it is given a few seeds. */
const SEEDS = [1, 2, 3, 4, 5, 6, 7, 8];

function weather(kind: string, seed = 1, stepHeapBytes = 2 ** 30): Stage {
  const stage = new Stage(3, { ...CALM_SETTINGS, ...smallLimits(stepHeapBytes) }, seed);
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
  expect(() => withBug(bug, () => SEEDS.map((seed) => weather(kind, seed)))).toThrow(complaint);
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
    const stage = weather("huge session", 1, 1000);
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
