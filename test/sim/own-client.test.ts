/** Zabra's own client and its Lock, on the simulator. `CLIENT_SEEDS=1000` runs more seeds. */
import { expect, test, vi } from "vitest";
import { connect } from "../../src/client/index.ts";
import { Lease } from "../../src/client/lease.ts";
import { Lock } from "../../src/recipes/index.ts";
import { Faults } from "./faults.ts";
import { NodePlatform } from "./node-platform.ts";
import { Stage } from "./stage.ts";

// The test runner would otherwise give the client the function as it was at import.
vi.mock("node:timers/promises", async (original) => {
  const { default: timers } = await original();
  return { default: timers, setTimeout: (...parameters) => timers.setTimeout(...parameters) };
});

const SEEDS = Array.from({ length: Number(process.env.CLIENT_SEEDS ?? 8) }, (_, index) => index + 1);
const PLACES = [2001, 2002, 2003];
const SERVER_FAULTS = ["kill", "powerLoss", "stop", "handOver", "pause", "leaderDiesInMidBroadcast", "partition"];
SERVER_FAULTS.push("isolateLeader", "oneWayCut", "bridge", "lag", "reset", "stalledFsync", "clockStep");

/** The ledger goes on checking the commits, but its model of the tree knows only the scripted client's requests. */
function openStage(seed: number): Stage {
  const stage = new Stage(3, {}, seed);
  Object.assign(stage.ledger, { follow() {}, checkTree() {}, applied() {} });
  return stage;
}

/** Three clients take turns at a lock under faults. Returns the fencing tokens, and those that overlapped another hold. */
async function contend(seed: number) {
  const stage = openStage(seed);
  const { network, servers, world } = stage;
  const { dice } = world;
  const faults = new Faults(stage);
  using platform = new NodePlatform(stage);
  const holds = [];
  const overlaps = [];
  const done = new AbortController();
  const finished = PLACES.map(async (place) => {
    await using zk = await connect(platform.connectString(place), { sessionTimeout: 300, renewSession: true });
    while (!done.signal.aborted) {
      const held = await new Lock(zk, "/lock").acquire({ signal: done.signal }).catch(() => undefined);
      if (!held) continue;
      if (holds.some(({ signal }) => !signal.aborted) && !held.signal.aborted) overlaps.push(held.fencingToken);
      holds.push(held);
      await platform.sleep(dice.spread(5, 900));
      await held.release().catch(() => {});
    }
  });
  for (let left = 16; left > 0; left--) {
    await platform.run(dice.between(50, 300));
    if (dice.chance(0.6)) faults.inject(dice.pick(SERVER_FAULTS));
    else {
      const place = dice.pick(PLACES);
      const links = servers
        .flatMap(({ id }) => [
          [place, id],
          [id, place],
        ])
        .filter(() => dice.chance(0.85));
      for (const [from, to] of links) network.cut(from, to);
      world.after(dice.spread(100, 700), () => links.map(([from, to]) => network.mend(from, to)));
    }
  }
  faults.heal(servers);
  const before = holds.length;
  await platform.run(5000, () => holds.length > before);
  expect(holds.length, "the holds once all is healed").toBeGreaterThan(before);
  done.abort();
  await platform.run(2000);
  await Promise.all(finished);
  return { tokens: holds.map(({ fencingToken }) => fencingToken), overlaps };
}

test.each(SEEDS)("no two holders' signals are live together (seed %i)", async (seed) => {
  const { tokens, overlaps } = await contend(seed);
  expect(overlaps).toEqual([]);
  expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => Number(a - b)));
});

test("they are, if the client's lease never runs out", async () => {
  using _ = vi.spyOn(Lease.prototype, "check").mockImplementation(() => {});
  let overlaps = [];
  for (let seed = 1; seed <= 30 && overlaps.length === 0; seed++) ({ overlaps } = await contend(seed));
  expect(overlaps).not.toEqual([]);
});
