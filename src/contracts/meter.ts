/** What the core tells of its work, under ZooKeeper's names. `admin/` keeps the figures, and docs/monitoring.md explains them. */
import type { Batch } from "./batch.ts";

export const COUNTERS = [
  "auth_failed_count",
  "bytes_received_count",
  "cnxn_closed_without_zk_server_running",
  "commit_count",
  "connection_drop_count",
  "connection_request_count",
  "connection_revalidate_count",
  "diff_count",
  "digest_mismatches_count",
  "ensemble_auth_fail",
  "ensemble_auth_skip",
  "ensemble_auth_success",
  "insecure_admin_count",
  "learner_commit_received_count",
  "learner_proposal_received_count",
  "looking_count",
  "non_mtls_local_conn_count",
  "non_mtls_remote_conn_count",
  "outstanding_tls_handshake",
  "proposal_count",
  "response_bytes",
  "sessionless_connections_expired",
  "snap_count",
  "snapshot_error_count",
  "snapshot_rate_limited_count",
  "stale_replies",
  "stale_sessions_expired",
  "unsuccessful_handshake",
  "watch_bytes",
] as const;

export const SUMMARIES = [
  "commit_propagation_latency",
  "dbinittime",
  "election_time",
  "follower_sync_time",
  "fsynctime",
  "leader_unavailable_time",
  "node_changed_watch_count",
  "node_children_watch_count",
  "node_created_watch_count",
  "node_deleted_watch_count",
  "observer_sync_time",
  "propagation_latency",
  "proposal_latency",
  "quorum_ack_latency",
  "readlatency",
  "snapshottime",
  "startup_snap_load_time",
  "startup_txns_load_time",
  "startup_txns_loaded",
  "sync_processor_batch_size",
  "unavailable_time",
  "updatelatency",
] as const;

export type CounterName = (typeof COUNTERS)[number];
export type SummaryName = (typeof SUMMARIES)[number];

/** Times are in milliseconds, and paths are byte strings. No call changes what the core does. */
export interface Meter {
  count(name: CounterName, amount?: number): void;
  record(name: SummaryName, value: number): void;
  /** It is asked once for each read. Only for a sample of them it says yes, and `read` must follow. */
  wantsRead(): boolean;
  /** The path is empty unless a node was read. */
  read(latency: number, replyBytes: number, path: string): void;
  wrote(latency: number, replyBytes: number): void;
  /** A learner has been sent a batch, or any server has applied one. */
  received(batch: Batch): void;
  applied(batch: Batch): void;
  acknowledged(learner: number, latency: number): void;
  quotaExceeded(path: string): void;
  /** The server looks for a leader, has chosen one, and then serves in a role. */
  looking(): void;
  elected(): void;
  serving(role: string): void;
}
