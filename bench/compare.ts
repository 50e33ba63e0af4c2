/**
 * Zabra beside Apache ZooKeeper: one machine, one zoo.cfg, one load, fsync on. It needs Java and Maven.
 *
 *     npm run bench [-- CASE ...]
 *
 * The two take turns and the median of the pairs' ratios counts, since the speed of disk and CPU drifts. A run of all
 * cases draws docs/throughput.svg.
 */
import { writeFileSync } from "node:fs";
import type { Kind } from "../test/support/server-process.ts";
import { type Bar, drawChart } from "./chart.ts";
import {
  contender,
  fill,
  followersFirst,
  KINDS,
  median,
  readsAndWrites,
  residentMiB,
  startWithKeys,
} from "./contenders.ts";
import { drive, type Outcome } from "./load.ts";

const PIPELINED = { servers: 3, clients: 15, depth: 64, reads: 0, bytes: 100 };
const LOADS = {
  "write-3": { ...PIPELINED, label: "Pipelined writes, three servers" },
  "mixed-3": { ...PIPELINED, reads: 0.9, label: "90% reads" },
  "read-3": { ...PIPELINED, reads: 1, label: "Reads only" },
  "write-1k-3": { ...PIPELINED, bytes: 1024, label: "1 KiB writes" },
  "clients-3": { ...PIPELINED, clients: 500, depth: 1, reads: 0.7, label: "500 clients, one request each" },
  "serial-3": { ...PIPELINED, clients: 1, depth: 1, label: "One write at a time" },
  "write-1": { ...PIPELINED, servers: 1, label: "Pipelined writes, standalone" },
};
const WARM_UP_SECONDS = { zabra: 5, zookeeper: 20 };
const PAIRS = 5;
const SECONDS = 2;
/** A third more than ZooKeeper's live data. */
const TIGHT_HEAP = "600m";

async function throughput(name: keyof typeof LOADS): Promise<Bar> {
  const { servers, clients, depth, reads, bytes, label } = LOADS[name];
  await using zabra = await startWithKeys(contender("zabra", servers), bytes);
  await using zookeeper = await startWithKeys(contender("zookeeper", servers), bytes);
  const run = async (kind: Kind, seconds: number) => {
    const ports = await followersFirst({ zabra, zookeeper }[kind]);
    return drive({ ports, clients, depth, seconds, next: readsAndWrites(reads, bytes) });
  };
  for (const kind of KINDS) await run(kind, WARM_UP_SECONDS[kind]);
  const pairs: Record<Kind, Outcome>[] = [];
  while (pairs.length < PAIRS)
    pairs.push({ zabra: await run("zabra", SECONDS), zookeeper: await run("zookeeper", SECONDS) });

  const ratio = median(pairs.map((pair) => pair.zabra.perSecond / pair.zookeeper.perSecond));
  const sides = KINDS.map((kind) => {
    const perSecond = Math.round(median(pairs.map((pair) => pair[kind].perSecond))).toLocaleString("en");
    return `${kind} ${perSecond}/s, p99 ${median(pairs.map((pair) => pair[kind].p99Ms)).toFixed(1)} ms`;
  });
  console.log(`${name.padEnd(11)} ${ratio.toFixed(2)}x   ${sides.join("; ")}`);
  return { label, ratio };
}

async function memory(): Promise<Bar> {
  const peaks: number[] = [];
  for (const kind of KINDS) {
    await using ensemble = await startWithKeys(contender(kind, 1, TIGHT_HEAP));
    await fill(await followersFirst(ensemble), 1_000_000);
    peaks.push(residentMiB(ensemble.servers[0], "VmHWM"));
  }
  const ratio = peaks[1] / peaks[0];
  console.log(`${"memory".padEnd(11)} ${ratio.toFixed(2)}x   zabra ${peaks[0]} MiB; zookeeper ${peaks[1]} MiB`);
  return { label: "Znodes per MiB of memory", ratio };
}

const cases = [...Object.keys(LOADS), "memory"];
const chosen = process.argv.slice(2);
const unknown = chosen.find((name) => !cases.includes(name));
if (unknown) throw new Error(`There is no case ${unknown}. Choose from ${cases.join(", ")}.`);

const bars: Bar[] = [];
for (const name of chosen.length > 0 ? chosen : cases) {
  bars.push(name === "memory" ? await memory() : await throughput(name as keyof typeof LOADS));
}
if (chosen.length === 0) {
  const chart = drawChart("Zabra as a multiple of tuned Apache ZooKeeper", bars);
  writeFileSync(new URL("../docs/throughput.svg", import.meta.url), chart);
}
