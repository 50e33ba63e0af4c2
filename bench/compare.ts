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
  cpuSeconds,
  fill,
  followersFirst,
  KINDS,
  median,
  readsAndWrites,
  residentMiB,
  secondsFor,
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

interface Sample extends Outcome {
  /** The busiest server's CPU time, over all requests to the ensemble. */
  cpuMicros: number;
}

async function throughput(name: keyof typeof LOADS): Promise<Bar> {
  const { servers, clients, depth, reads, bytes, label } = LOADS[name];
  await using zabra = await startWithKeys(contender("zabra", servers), bytes);
  await using zookeeper = await startWithKeys(contender("zookeeper", servers), bytes);
  const run = async (kind: Kind, seconds: number): Promise<Sample> => {
    const ensemble = { zabra, zookeeper }[kind];
    const ports = await followersFirst(ensemble);
    const before = ensemble.servers.map(cpuSeconds);
    const outcome = await drive({ ports, clients, depth, seconds, next: readsAndWrites(reads, bytes) });
    const busiest = Math.max(...ensemble.servers.map((server, index) => cpuSeconds(server) - before[index]));
    return { ...outcome, cpuMicros: (1e6 * busiest) / (outcome.perSecond * seconds) };
  };
  for (const kind of KINDS) await run(kind, WARM_UP_SECONDS[kind]);
  const pairs: Record<Kind, Sample>[] = [];
  while (pairs.length < PAIRS)
    pairs.push({ zabra: await run("zabra", SECONDS), zookeeper: await run("zookeeper", SECONDS) });

  const ratio = median(pairs.map((pair) => pair.zabra.perSecond / pair.zookeeper.perSecond));
  const sides = KINDS.map((kind) => {
    const middle = (figure: keyof Sample): number => median(pairs.map((pair) => pair[kind][figure]));
    const perSecond = Math.round(middle("perSecond")).toLocaleString("en");
    return `${kind} ${perSecond}/s, p99 ${middle("p99Ms").toFixed(1)} ms, ${middle("cpuMicros").toFixed(2)} µs of CPU`;
  });
  console.log(`${name.padEnd(11)} ${ratio.toFixed(2)}x   ${sides.join("; ")}`);
  return { label, ratio };
}

/** Fills one server with a million znodes, kills it, and starts it again. */
async function footprint(kind: Kind): Promise<number[]> {
  await using ensemble = await startWithKeys(contender(kind, 1, TIGHT_HEAP));
  const [server] = ensemble.servers;
  const { maxMs } = await fill([server.port], 1_000_000);
  const peakMiB = residentMiB(server, "VmHWM");
  await server.kill();
  return [peakMiB, 1000 * (await secondsFor(() => server.start().serving())), maxMs];
}

async function memory(): Promise<Bar[]> {
  const [ours, theirs] = [await footprint("zabra"), await footprint("zookeeper")];
  const ratios = ["memory, MiB", "restart, ms", "stall, ms"].map((name, index) => {
    const [zabra, zookeeper] = [ours[index], theirs[index]].map(Math.round);
    console.log(`${name.padEnd(11)} ${(zookeeper / zabra).toFixed(2)}x   zabra ${zabra}; zookeeper ${zookeeper}`);
    return zookeeper / zabra;
  });
  return [
    { label: "Znodes per MiB of memory", ratio: ratios[0] },
    { label: "Speed of a restart", ratio: ratios[1] },
  ];
}

const cases = [...Object.keys(LOADS), "memory"];
const chosen = process.argv.slice(2);
const unknown = chosen.find((name) => !cases.includes(name));
if (unknown) throw new Error(`There is no case ${unknown}. Choose from ${cases.join(", ")}.`);

const bars: Bar[] = [];
for (const name of chosen.length > 0 ? chosen : cases) {
  if (name === "memory") bars.push(...(await memory()));
  else bars.push(await throughput(name as keyof typeof LOADS));
}
if (chosen.length === 0) {
  const chart = drawChart("Zabra as a multiple of tuned Apache ZooKeeper", bars);
  writeFileSync(new URL("../docs/throughput.svg", import.meta.url), chart);
}
