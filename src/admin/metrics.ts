/** What `mntr`, the `monitor` command and `/metrics` report. docs/monitoring.md explains each. Refresh `disk.usage` first. */
import { votersOf } from "../contracts/membership.ts";
import type { LearnerReport } from "../contracts/replication.ts";
import { counterOf, epochOf } from "../protocol/zxid.ts";
import { serverStats, sizeStats } from "./facts.ts";
import type { Monitor } from "./monitor.ts";
import { quotaGauges } from "./quota-gauges.ts";
import { average, Decimal, Summary, type Totals } from "./summary.ts";

/** A plain number is a whole one. */
type Figure = number | Decimal | Summary;

export interface Metric {
  readonly type: "gauge" | "counter" | "summary";
  readonly name: string;
  /** By namespace or by server. A metric that has only one series gives it the empty key. */
  readonly series: Iterable<readonly [key: string, figure: Figure]>;
}

/** In `mntr`, only these summaries have quantiles. */
const WITH_QUANTILES = /latency$|^fsynctime$|^zabra_/;
const QUANTILES = { p50: 0.5, p95: 0.95, p99: 0.99, p999: 0.999 };

export function metricsOf(monitor: Monitor): Metric[] {
  const { recorder, replica } = monitor;
  const quotaErrors = [...recorder.quotaErrors.figures].map(([name, { count }]) => [name, count] as const);
  return [
    ...plainMetricsOf(monitor),
    {
      type: "summary",
      name: "ack_latency",
      series: [...recorder.ackLatency].map(([id, one]) => [`${id}`, one] as const),
    },
    { type: "summary", name: "read_per_namespace", series: recorder.readBytes.figures },
    { type: "summary", name: "write_per_namespace", series: recorder.writtenBytes.figures },
    { type: "counter", name: "quota_exceeded_error_per_namespace", series: quotaErrors },
    ...quotaGauges(replica.listings.quotas()).map(([name, series]) => ({ type: "gauge" as const, name, series })),
  ];
}

/** Those that have one series each, and so name no znode. */
export function plainMetricsOf(monitor: Monitor): Metric[] {
  const { recorder } = monitor;
  const { clients, fsyncs } = monitor.replica.report();
  const { user, system } = process.cpuUsage();
  // These are gauges in ZooKeeper.
  const {
    auth_failed_count,
    non_mtls_local_conn_count,
    non_mtls_remote_conn_count,
    outstanding_tls_handshake,
    ...counts
  } = recorder.counts;
  return [
    ...plain("gauge", { ...serviceGauges(monitor), ...ensembleGauges(monitor), ...machineGauges(monitor) }),
    ...plain("gauge", {
      auth_failed_count,
      non_mtls_local_conn_count,
      non_mtls_remote_conn_count,
      outstanding_tls_handshake,
    }),
    ...plain("counter", {
      ...counts,
      connection_rejected: clients.refused,
      fsync_threshold_exceed_count: fsyncs.slowCount,
      zabra_dropped_log_lines_total: monitor.dropped.lines,
      zabra_dropped_audit_lines_total: monitor.dropped.audit,
      process_cpu_seconds_total: new Decimal((user + system) / 1e6),
    }),
    ...plain("summary", { ...recorder.summaries, zabra_event_loop_delay: recorder.loopDelay }),
  ];
}

/** As `mntr` lists them: flat, with a key in front of its metric's name, and each part of a summary in front of both. */
export function monitorValues(
  monitor: Monitor,
  metrics = metricsOf(monitor),
): Record<string, string | number | Decimal> {
  const { role } = monitor.replica;
  const values: Record<string, string | number | Decimal> = { version: monitor.version, server_state: role };
  const peerStates: Record<string, string> = { leader: "leading", follower: "following", observer: "observing" };
  if (role in peerStates) values.peer_state = `${peerStates[role]} - broadcast`;
  for (const metric of metrics) {
    for (const [key, figure] of metric.series) {
      const name = key ? `${key}_${metric.name}` : metric.name;
      if (figure instanceof Summary) Object.assign(values, partsOf(name, figure, WITH_QUANTILES.test(metric.name)));
      else values[name] = figure;
    }
  }
  return values;
}

function partsOf(name: string, summary: Summary, hasQuantiles: boolean): Record<string, number | Decimal> {
  const { count, sum, min, max } = summary;
  const quantiles = Object.entries(hasQuantiles ? QUANTILES : {});
  return {
    [`avg_${name}`]: average(sum, count),
    [`min_${name}`]: Math.floor(min),
    [`max_${name}`]: Math.ceil(max),
    [`cnt_${name}`]: count,
    [`sum_${name}`]: Math.round(sum),
    ...Object.fromEntries(quantiles.map(([part, at]) => [`${part}_${name}`, Math.round(summary.quantile(at) || 0)])),
  };
}

function plain(type: Metric["type"], figures: Record<string, Figure>): Metric[] {
  return Object.entries(figures).map(([name, figure]) => ({ type, name, series: [["", figure]] }));
}

function serviceGauges(monitor: Monitor): Record<string, Figure> {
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
    ...sizeGauges("client_response_size", monitor.recorder.replySizes),
    zabra_serving: Number(replica.serving),
    zabra_leading: Number(isLeading),
    zabra_epoch: epochOf(zxid),
    zabra_writes_in_epoch: counterOf(zxid),
    zabra_lag: lag,
    zabra_tree_bytes: tree.usedBytes,
    zabra_tree_limit_bytes: maxTreeBytes,
  };
}

function sizeGauges(name: string, totals: Totals): Record<string, number> {
  const { last_buffer_size, min_buffer_size, max_buffer_size } = sizeStats(totals);
  return { [`last_${name}`]: last_buffer_size, [`min_${name}`]: min_buffer_size, [`max_${name}`]: max_buffer_size };
}

function ensembleGauges(monitor: Monitor): Record<string, number> {
  const { replica, config, recorder } = monitor;
  if (config.standalone) return {};
  const quorum_size = votersOf(replica.report().membership).length;
  const ensemble_features = replica.report().features;
  if (replica.role !== "leader") return { quorum_size, ensemble_features };
  const learners = replica.report().learners;
  const synced = (role: LearnerReport["role"]): number =>
    learners.filter((one) => one.synced && one.role === role).length;
  return {
    quorum_size,
    ensemble_features,
    learners: learners.length,
    synced_followers: synced("participant"),
    synced_non_voting_followers: synced("guest"),
    synced_observers: synced("observer"),
    leader_uptime: Math.round(performance.now() - recorder.servingSince),
    pending_syncs: replica.report().pendingSyncs ?? 0,
    ...sizeGauges("proposal_size", recorder.proposalSizes),
    zabra_max_learner_lag: Math.max(0, ...learners.map(({ lag }) => lag)),
  };
}

function machineGauges({ disk, fileLimit, loopDelay }: Monitor): Record<string, Figure> {
  const { openFiles, freeBytes } = disk.usage.latest ?? {};
  return {
    ...(openFiles !== undefined && {
      open_file_descriptor_count: openFiles,
      max_file_descriptor_count: fileLimit,
      process_open_fds: openFiles,
      process_max_fds: fileLimit,
    }),
    process_resident_memory_bytes: process.memoryUsage.rss(),
    process_start_time_seconds: Math.round(performance.timeOrigin / 1000),
    ...(freeBytes !== undefined && { zabra_disk_free_bytes: freeBytes }),
    zabra_event_loop_stall: new Decimal(loopDelay.worstOfLastMinute),
  };
}
