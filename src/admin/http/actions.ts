/** The commands that change something or give out znodes' values. All need every permission on the root. */
import { open } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { epochOf, hex } from "../../protocol/zxid.ts";
import { type Monitor, NOT_SERVING } from "../monitor.ts";
import { type Command, type CommandCall, Download, Refusal } from "./command.ts";
import { limitedCopy, requireSightOf } from "./snapshot-copy.ts";

const POLL_MS = 10;
const HANDOVER_LIMIT_MS = 20_000;

function reset(names: string, run: (monitor: Monitor) => void): Command {
  return {
    names: names.split(" "),
    guarded: true,
    run({ monitor }) {
      run(monitor);
      return {};
    },
  };
}

export const ACTIONS: readonly Command[] = [
  reset("connection_stat_reset crst", (monitor) => monitor.resetConnectionStats()),
  reset("stat_reset srst", (monitor) => monitor.resetServerStats()),
  { names: ["snapshot", "snap"], guarded: true, readsData: true, run: snapshot },
  { names: ["restore", "rest"], guarded: true, run: restore },
  { names: ["hand_over"], guarded: true, postOnly: true, run: handOver },
];

/** The snapshot is begun after a barrier, so it has every write that was acknowledged before the request. */
async function snapshot(call: CommandCall): Promise<Download> {
  const { monitor, enter, log, query, clearance, signal } = call;
  const { replica, config } = monitor;
  if (!config.admin.snapshotEnabled) throw new Refusal(503, "admin.snapshot.enabled is off");
  const isStreamed = query.get("streaming")?.toLowerCase() !== "false";
  // The file is checked too. This check keeps a caller who will be refused from costing a snapshot, or its turn.
  if (isStreamed && clearance !== "everything") await requireSightOf(replica.listings.acls(), clearance, signal);
  requireQuorum(monitor);
  const wait = monitor.snapshotAskedAt + config.admin.rateLimiterInterval - performance.now();
  if (wait > 0) monitor.recorder.count("snapshot_rate_limited_count");
  if (wait > 0) throw new Refusal(429, `admin.rateLimiterIntervalInMS allows the next in ${Math.ceil(wait / 1000)} s`);
  monitor.snapshotAskedAt = performance.now();

  let taken: ReturnType<typeof replica.takeSnapshot> | undefined;
  enter(() => {
    taken = replica.takeSnapshot();
  });
  const { file, size } = await poll(call, () => {
    requireQuorum(monitor);
    const snapshot = taken?.();
    if (snapshot === "superseded") throw new Refusal(503, "This server has synced anew meanwhile. Try again.");
    return snapshot;
  }).catch((error) => {
    monitor.recorder.count("snapshot_error_count");
    throw error;
  });

  const headers = { last_zxid: hex(file.zxid), snapshot_size: String(size) };
  log.info(`Took a snapshot at zxid ${headers.last_zxid} for ${call.from}`);
  if (!isStreamed) return new Download(headers);
  const opened = await open(join(config.dataFolder, file.name));
  const body = clearance === "everything" ? opened.createReadStream() : await limitedCopy(opened, clearance, signal);
  return new Download(headers, body);
}

function restore(): never {
  throw new Refusal(501, "A running server's data is never replaced. Stop the ensemble, and run `zabra restore`.");
}

async function handOver(call: CommandCall): Promise<object> {
  const { monitor, enter, log, query } = call;
  const { replica, self } = monitor;
  const to = query.get("to");
  if (to !== null && !/^\d{1,10}$/.test(to)) throw new Refusal(400, "`to` takes a server's id");
  const wanted = to === null ? undefined : Number(to);
  requireQuorum(monitor);
  const leader = replica.report().leader ?? self;
  if (leader.id === wanted) return { leader_id: wanted };
  if (leader.id !== self.id) {
    throw new Refusal(409, `Server ${self.id} does not lead. Ask server ${leader.id}, on ${leader.addresses[0].host}.`);
  }

  let successor: number | undefined;
  enter(() => {
    successor = replica.handOver(wanted);
  });
  if (successor === undefined) {
    const who = wanted === undefined ? "No other server is" : `Server ${wanted} is not`;
    throw new Refusal(409, `${who} a voter that is connected and up to date`);
  }
  log.info(`Handing leadership to server ${successor}, as ${call.from} asked`);
  const epoch = epochOf(replica.report().zxid);
  const deadline = performance.now() + HANDOVER_LIMIT_MS;
  const next = await poll(call, () => {
    if (performance.now() > deadline) throw new Refusal(503, `No new leader has emerged. ${monitor.whyNotServing}`);
    return replica.serving && epochOf(replica.report().zxid) > epoch ? replica.report().leader : undefined;
  });
  if (next.id === self.id || next.id !== (wanted ?? next.id)) {
    throw new Refusal(503, `Server ${successor} did not take over, and server ${next.id} leads`);
  }
  return { leader_id: next.id };
}

export function withoutQuorum(monitor: Monitor): Refusal {
  return new Refusal(503, `${NOT_SERVING}. ${monitor.whyNotServing}`);
}

function requireQuorum(monitor: Monitor): void {
  if (!monitor.replica.serving) throw withoutQuorum(monitor);
}

async function poll<T>({ signal }: CommandCall, check: () => T | undefined): Promise<T> {
  for (;;) {
    const result = check();
    if (result !== undefined) return result;
    await sleep(POLL_MS, undefined, { signal });
  }
}
