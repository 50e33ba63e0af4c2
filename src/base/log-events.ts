/**
 * The log lines that a program may want to match. A sentence can be reworded, but an event's name and fields stay.
 * docs/monitoring.md lists them for operators.
 */

/** Why a server stopped leading or following. */
export type EndCause =
  | "stopping"
  | "operator"
  | "handover"
  | "removed"
  | "rollover"
  | "later_epoch"
  | "better_candidate"
  | "no_quorum"
  | "no_progress"
  | "leader_silent"
  | "link_closed"
  | "refused"
  | "disk_slow"
  | "disk_stalled"
  | "id_clash";

/** What makes up for a damaged file. */
export type Remedy = "leader" | "older_snapshot" | "new_snapshot" | "set_aside";

/** A `bigint` is a zxid or a session id. No field may be called `time`, `level` or `message`. */
export type LogEvent =
  | { event: "serving"; role: string; epoch: number; zxid: bigint }
  | { event: "not_serving" }
  | { event: "read_only" }
  | { event: "role_ended"; leader: number; led: boolean; wasServing: boolean; cause: EndCause }
  | { event: "learner_lost" | "learner_refused" | "learner_synced"; server: number }
  | { event: "log_truncated"; zxid: bigint }
  | { event: "snapshot_sync"; zxid: bigint; leader: number }
  | { event: "members_changed" | "voters_disagree" }
  | { event: "id_clash"; server: number }
  | { event: "digest_mismatch"; server: number; zxid: bigint }
  | { event: "bad_peer" | "connection_refused" | "connection_dropped"; address: string }
  | {
      event: "session_opened" | "session_resumed" | "session_closed";
      session: bigint;
      address: string;
      logins: readonly string[];
    }
  | { event: "session_lines_left_out"; count: number }
  | { event: "session_expired" | "session_killed"; session: bigint; timeout: number; address?: string }
  | { event: "operator_act"; act: string }
  | { event: "operator_refused"; address: string }
  | { event: "limit_ended"; target: string }
  | { event: "settings_changed" }
  | { event: "slow_fsync"; ms: number }
  | { event: "torn_write_cut"; file: string }
  | { event: "damage_found"; file: string; remedy: Remedy }
  | { event: "standing_by"; zxid: bigint; leader: number }
  | { event: "changed_over" | "copy_differs" }
  | { event: "taking_charge"; zxid: bigint }
  | { event: "tls_reload_failed" }
  | { event: "fatal" };
