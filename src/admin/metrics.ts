/** What `mntr`, the `monitor` command and `/metrics` report. docs/monitoring.md explains each. */
import { readdirSync, statfsSync } from "node:fs";
import { votersOf } from "../contracts/membership.ts";
import type { LearnerReport } from "../contracts/replication.ts";
import { counterOf, epochOf } from "../protocol/zxid.ts";
import { proposalStats, serverStats } from "./facts.ts";
import type { Monitor } from "./monitor.ts";
import { average, rounded } from "./summary.ts";

export interface Reading {
  readonly type: "gauge" | "counter";
  readonly name: string;
  readonly value: number;
}

export interface Timing {
  readonly type: "summary";
  readonly name: string;
  readonly count: number;
  readonly sum: number;
  readonly max: number;
}

export function metricsOf(monitor: Monitor): (Reading | Timing)[] {
  const { clients, fsyncs } = monitor.replica.report();
  const { user, system } = process.cpuUsage();
  return [
    ...readings("gauge", { ...serviceGauges(monitor), ...ensembleGauges(monitor), ...machineGauges(monitor) }),
    ...readings("counter", {
      connection_rejected: clients.refused,
      fsync_threshold_exceed_count: fsyncs.slowCount,
      zabra_dropped_log_lines_total: monitor.dropped.lines,
      zabra_dropped_audit_lines_total: monitor.dropped.audit,
      process_cpu_seconds_total: (user + system) / 1e6,
    }),
    { type: "summary", name: "fsynctime", count: fsyncs.count, sum: fsyncs.totalMs, max: fsyncs.maxMs },
    { type: "summary", name: "quorum_ack_latency", ...monitor.commitLatency },
    { type: "summary", name: "zabra_event_loop_delay", ...monitor.loopDelay.summary },
  ];
}

/** As `mntr` lists them: flat, with each part of a summary under a prefix. */
export function monitorValues(monitor: Monitor): Record<string, string | number> {
  const { role } = monitor.replica;
  const values: Record<string, string | number> = { version: monitor.version, server_state: role };
  const peerStates: Record<string, string> = { leader: "leading", follower: "following", observer: "observing" };
  if (role in peerStates) values.peer_state = `${peerStates[role]} - broadcast`;
  for (const metric of metricsOf(monitor)) {
    if (metric.type !== "summary") values[metric.name] = metric.value;
    else {
      const { name, count, sum, max } = metric;
      values[`avg_${name}`] = average(sum, count);
      values[`max_${name}`] = Math.ceil(max);
      values[`cnt_${name}`] = count;
      values[`sum_${name}`] = Math.round(sum);
    }
  }
  return values;
}

function readings(type: Reading["type"], values: Record<string, number>): Reading[] {
  return Object.entries(values).map(([name, value]) => ({ type, name, value: rounded(value) }));
}

function serviceGauges(monitor: Monitor): Record<string, number> {
  const { replica } = monitor;
  const { clients, isLeading, lag, maxTreeBytes, tree, zxid } = replica.report();
  const { last_processed_zxid, server_state, num_alive_client_connections, ...traffic } = serverStats(monitor);
  return {
    ...traffic,
    num_alive_connections: num_alive_client_connections,
    znode_count: monitor.nodeCount,
    watch_count: clients.watches,
    ephemerals_count: tree.ephemerals,
    approximate_data_size: tree.dataBytes,
    global_sessions: tree.sessions,
    local_sessions: 0,
    zabra_serving: Number(replica.serving),
    zabra_leading: Number(isLeading),
    zabra_epoch: epochOf(zxid),
    zabra_writes_in_epoch: counterOf(zxid),
    zabra_lag: lag,
    zabra_tree_bytes: tree.usedBytes,
    zabra_tree_limit_bytes: maxTreeBytes,
  };
}

function ensembleGauges(monitor: Monitor): Record<string, number> {
  const { replica, config } = monitor;
  if (config.standalone) return {};
  const quorum_size = votersOf(replica.report().membership).length;
  const ensemble_features = replica.report().features;
  if (replica.role !== "leader") return { quorum_size, ensemble_features };
  const learners = replica.report().learners;
  const synced = (role: LearnerReport["role"]): number =>
    learners.filter((one) => one.synced && one.role === role).length;
  const sizes = proposalStats(monitor);
  return {
    quorum_size,
    ensemble_features,
    learners: learners.length,
    synced_followers: synced("participant"),
    synced_non_voting_followers: synced("guest"),
    synced_observers: synced("observer"),
    last_proposal_size: sizes.last_buffer_size,
    min_proposal_size: sizes.min_buffer_size,
    max_proposal_size: sizes.max_buffer_size,
    zabra_max_learner_lag: Math.max(0, ...learners.map(({ lag }) => lag)),
  };
}

function machineGauges({ config, fileLimit, loopDelay }: Monitor): Record<string, number> {
  const disks = [config.dataFolder, config.logFolder].map((folder) => statfsSync(folder));
  return {
    // Only Linux tells.
    ...(Number.isFinite(fileLimit) && {
      open_file_descriptor_count: readdirSync("/proc/self/fd").length,
      max_file_descriptor_count: fileLimit,
    }),
    process_resident_memory_bytes: process.memoryUsage.rss(),
    zabra_disk_free_bytes: Math.min(...disks.map(({ bavail, bsize }) => bavail * bsize)),
    zabra_event_loop_stall: loopDelay.worstOfLastMinute,
  };
}
