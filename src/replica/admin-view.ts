import type { Membership } from "../contracts/membership.ts";
import type { ReplicationReport } from "../contracts/replication.ts";
import type { ClientsReport } from "../frontend/reports.ts";
import type { TreeReport } from "../state/database.ts";
import type { DataFile } from "../storage/files.ts";
import type { Listings } from "./listings.ts";

export type Role = "looking" | "leader" | "follower" | "observer" | "standalone" | "read-only";

/** All that `admin/` sees of a replica. */
export interface AdminView {
  readonly role: Role;
  /** Whether it has a quorum behind it. A read-only server has not. */
  readonly serving: boolean;
  readonly listings: Listings;
  whyNotServing(): string;
  report(): ReplicaReport;
  resetStats(scope: "server" | "connections"): void;
  /** Returns who will take over, or undefined if this server does not lead or that one cannot. */
  handOver(to?: number): number | undefined;
  /**
   * Begins a snapshot that has every write acknowledged so far. The function that it returns gives the file once that is
   * done, or "superseded" if a leader's snapshot has replaced the history meanwhile.
   */
  takeSnapshot(): () => SavedSnapshot | "superseded" | undefined;
}

export interface SavedSnapshot {
  readonly file: DataFile;
  readonly size: number;
}

export interface ReplicaReport extends ReplicationReport {
  readonly zxid: bigint;
  readonly membership: Membership;
  readonly features: number;
  readonly isLeading: boolean;
  readonly clients: ClientsReport;
  readonly tree: TreeReport;
  /** The least among the voters. */
  readonly maxTreeBytes: number;
  readonly fsyncs: { readonly slowCount: number };
  readonly newestSnapshot: SavedSnapshot | undefined;
}
