/**
 * How long writes pause when three ZooKeeper servers move to Zabra one at a time, and when ZooKeeper's own leader is
 * restarted. Both get the same zoo.cfg (tickTime=2000, syncLimit=5), the same tree and the same clients. The move stops a
 * follower, the leader and the other follower, as the guide advises. With `--leader-last` it stops both followers first.
 *
 *     npx tsx bench/move.ts [--znodes 500000] [--rounds 3] [--heap 2g] [--leader-last] [--dawdle MS]
 *
 * Build first. It fetches ZooKeeper 3.9 with Maven. Six servers run at once, so ten times the size wants some 20 GiB.
 */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { MixedEnsemble } from "../test/support/mixed-ensemble.ts";
import { create, setData } from "../test/support/requests.ts";
import { until } from "../test/support/until.ts";
import { Wire } from "../test/support/wire.ts";
import { contender, fill, KEYS, median, secondsFor } from "./contenders.ts";

const { values: flags } = parseArgs({
  options: {
    znodes: { type: "string", default: "500000" },
    rounds: { type: "string", default: "3" },
    "leader-last": { type: "boolean" },
    dawdle: { type: "string", default: "0" },
    heap: { type: "string", default: "2g" },
  },
});
const RETRY_MS = 2;
const SETTLE_MS = 1000;
const PATIENCE_MS = 600_000;
const VALUE = Buffer.alloc(100, "x");

/** Writes one at a time. Unlike stock clients it tries the next server at once, so that a gap is the servers' own. */
class Writer {
  /** When each write was acknowledged. */
  readonly times = [performance.now()];
  isRunning = true;
  readonly done: Promise<void>;

  constructor(
    private readonly ports: number[],
    private wire: Wire,
  ) {
    this.done = this.run();
  }

  private async run(): Promise<void> {
    while (this.isRunning) {
      const code = await this.wire.code(setData(KEYS[0], VALUE)).catch(() => undefined);
      if (code === 0) this.times.push(performance.now());
      else await this.resume();
      await sleep(RETRY_MS);
    }
    this.wire.close();
  }

  private async resume(): Promise<void> {
    const { session, lastZxid } = this.wire;
    this.wire.close();
    this.ports.push(this.ports.shift() as number);
    const wire = await Wire.dial(this.ports[0]).catch(() => undefined);
    // A ZooKeeper that is starting accepts connections long before it reads them.
    const timer = setTimeout(() => wire?.close(), 1000);
    if (await wire?.handshake({ ...session, lastZxid }).catch(() => undefined)) this.wire = wire as Wire;
    clearTimeout(timer);
    assert.equal(this.wire.session.id, session.id, "a session has expired");
  }
}

function longestGap(times: number[]): number {
  return times
    .toSorted((a, b) => a - b)
    .reduce((most, time, index, all) => Math.max(most, time - (all[index - 1] ?? time)), 0);
}

/** With a client on each server: the longest time in which no write was acknowledged, and the longest that one client waited. */
async function pauseDuring(ports: number[], act: () => Promise<void>): Promise<number[]> {
  const wires = await Promise.all(ports.map((port) => Wire.open(port, { timeout: 120_000 })));
  const writers = wires.map((wire, index) => new Writer([...ports.slice(index), ...ports.slice(0, index)], wire));
  await sleep(SETTLE_MS);
  await act();
  const actedAt = performance.now();
  await until(() => writers.every(({ times }) => (times.at(-1) as number) > actedAt + SETTLE_MS), PATIENCE_MS);
  for (const writer of writers) writer.isRunning = false;
  await Promise.all(writers.map(({ done }) => done));
  const times = writers.map((writer) => writer.times);
  return [longestGap(times.flat()), Math.max(...times.map(longestGap))];
}

async function round(): Promise<Record<string, number>> {
  const settings = { initLimit: 150, maxSessionTimeout: 120_000 };
  await using mixed = await MixedEnsemble.start({ ...contender("zookeeper", 3, flags.heap), settings });
  const { ensemble, ports, standbys } = mixed;
  using wire = await Wire.open(ports[0]);
  await Promise.all(["/load", ...KEYS].map((path) => wire.ok(create(path, VALUE))));
  await fill(ports, Number(flags.znodes));

  const restart = await pauseDuring(ports, async () => {
    const leader = await ensemble.leader();
    await leader.stop();
    await leader.start().serving(PATIENCE_MS);
  });
  for (const standby of standbys) {
    standby.properties = {};
    await mixed.standBy([standby], PATIENCE_MS);
  }
  let exitMs = 0;
  const move = await pauseDuring(ports, async () => {
    const [first, follower, leader] = await mixed.followersFirst();
    const [second, third] = flags["leader-last"] ? [follower, leader] : [leader, follower];
    await mixed.changeOver(first);
    await mixed.standbyOf(first).serving(PATIENCE_MS);
    await sleep(3000);
    exitMs = 1000 * (await secondsFor(() => second.stop()));
    // A slow operator leaves the last ZooKeeper to find out by itself that it has no quorum.
    await sleep(Number(flags.dawdle));
    await mixed.changeOver(third);
    await mixed.standbyOf(third).serving(PATIENCE_MS);
  });
  return {
    "A restart of ZooKeeper's leader, no write for": restart[0],
    "  One client's longest wait": restart[1],
    "The move to Zabra, no write for": move[0],
    "  Of that, until the second ZooKeeper has exited": exitMs,
    "  One client's longest wait in it": move[1],
  };
}

const rounds: Record<string, number>[] = [];
while (rounds.length < Number(flags.rounds)) rounds.push(await round());
console.log(`${flags.znodes} znodes. Medians of ${rounds.length} rounds in ms, and each round's figure.\n`);
for (const name of Object.keys(rounds[0])) {
  const figures = rounds.map((result) => Math.round(result[name]));
  console.log(`${name}: ${median(figures)} (${figures.join(", ")})`);
}
