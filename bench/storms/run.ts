/** Runs one load on three fresh servers of one contender. */
import { setTimeout as sleep } from "node:timers/promises";
import { Ensemble } from "../../test/support/ensemble.ts";
import type { Kind, ServerProcess } from "../../test/support/server-process.ts";
import { SlowDisk } from "../../test/support/slow-disk.ts";
import { contender } from "../contenders.ts";
import { PoliteClient, type Service } from "./polite-client.ts";
import { type Counts, LONG_SESSION_MS, type Load, SHORT_SESSION_MS, Storm } from "./storm.ts";
import { abdications, handovers, highestEpoch, longestTurnMs, peakMiB, probeTurns } from "./vitals.ts";

export const CAP_MIB = 512;
const SMALL_HEAP_MIB = 256;
const POLL_MS = 50;
/** The polite client goes on for this long after the load, which may have left work behind. */
const AFTERMATH_MS = 500;

export interface Terms {
  kind: Kind;
  scale: number;
  capped: boolean;
  /** The load is given up after this long. */
  limitSeconds: number;
  /** Another build of Zabra, such as a release. */
  main?: string;
  /** The small heap, for a load that is scaled down. */
  heapMiB?: number;
  /** The cap, likewise. */
  capMiB?: number;
}

export interface Report {
  elections: number;
  handovers: number;
  exits: number;
  /** Of the server that took the most. */
  peakMiB: number;
  /** These two are missing if the scene could not be set. ZooKeeper has no turns. */
  longestTurnMs?: number;
  polite?: Service;
  counts?: Counts;
  /** Why the load did not come to its end. */
  failure?: string;
  /** The end of each server's log. */
  logs: string;
}

async function createEnsemble(load: Load, terms: Terms): Promise<Ensemble> {
  const { kind, scale, capped, main, heapMiB = SMALL_HEAP_MIB, capMiB = CAP_MIB } = terms;
  const isSmall = capped || load.smallHeap;
  const options = contender(kind, 3, isSmall ? `${heapMiB}m` : scale > 1 ? "6g" : "2g");
  const budgetBytes = capped ? capMiB * 2 ** 20 : undefined;
  const settings = {
    minSessionTimeout: SHORT_SESSION_MS,
    maxSessionTimeout: LONG_SESSION_MS,
    "zabra.memoryBudget": budgetBytes,
    ...load.settings?.(scale, budgetBytes),
  };
  const ensemble = await Ensemble.create({ ...options, settings });
  for (const server of ensemble.servers) {
    if (kind === "zookeeper") {
      // zkServer.sh, too, ends a JVM that has run out of memory.
      server.runtimeFlags = [...(options.runtimeFlags ?? []), "-XX:+ExitOnOutOfMemoryError"];
      Object.assign(server.properties, load.zookeeperProperties);
    } else {
      server.main = main ?? server.main;
      server.runtimeFlags = isSmall ? [`--max-old-space-size=${heapMiB}`] : [];
      probeTurns(server);
    }
  }
  return ensemble;
}

async function allServe(servers: ServerProcess[]): Promise<boolean> {
  return (await Promise.all(servers.map((server) => server.mode()))).every(Boolean);
}

export async function runStorm(load: Load, terms: Terms): Promise<Report> {
  await using ensemble = await createEnsemble(load, terms);
  const { servers } = ensemble;
  const disks = new Map(load.slowDisks ? servers.map((server) => [server, new SlowDisk(server)]) : []);
  await ensemble.startAll();
  using storm = new Storm(ensemble, await ensemble.leader(), terms.scale, disks);
  await using polite = new PoliteClient([storm.leader, storm.follower]);
  await polite.ready();
  const before = { epoch: await highestEpoch(servers), abdications: abdications(servers) };

  const seen: Pick<Report, "peakMiB" | "counts" | "failure"> = { peakMiB: 0 };
  let struckAt: number | undefined;
  const strike = async (): Promise<Counts> => {
    const run = await load.prepare(storm);
    await polite.start();
    struckAt = Date.now();
    const counts = await run();
    await sleep(AFTERMATH_MS);
    await storm.until(() => allServe(servers));
    return counts;
  };
  strike().then(
    (counts) => Object.assign(seen, { counts }),
    (error) => Object.assign(seen, { failure: seen.failure ?? error.message }),
  );

  const exits = () => servers.filter((server) => !server.running && !storm.resting.has(server)).length;
  const deadline = performance.now() + terms.limitSeconds * 1000;
  while (!seen.counts && !seen.failure) {
    await sleep(POLL_MS);
    seen.peakMiB = Math.max(seen.peakMiB, ...servers.map(peakMiB));
    if (exits() > 0) seen.failure = "a server exited";
    else if (performance.now() > deadline) seen.failure = `not done after ${terms.limitSeconds} s`;
  }
  const outcome = { ...seen };
  const service = struckAt ? await polite.stop(outcome.failure ? 0 : undefined) : undefined;

  // While no server serves there is no epoch to read, though the leader is certainly gone.
  const epoch = await highestEpoch(servers);
  const newEpochs = epoch < 0 ? 1 : epoch - before.epoch;
  const handedOver = handovers(servers);
  return {
    ...outcome,
    elections: Math.max(newEpochs, abdications(servers) - before.abdications) - handedOver,
    handovers: handedOver,
    exits: exits(),
    longestTurnMs: struckAt && longestTurnMs(servers, struckAt),
    polite: service,
    logs: servers.map((server) => `Server ${server.id}:\n${server.log().slice(-2000)}`).join("\n"),
  };
}
