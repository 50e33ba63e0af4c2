import type { Limits } from "../contracts/limits.ts";
import type { ReplicationSettings } from "../contracts/replication.ts";
import type { FrontendSettings } from "../frontend/frontend.ts";
import type { SequencerSettings } from "../sequencer/sequencer.ts";
import type { StoreSettings } from "../storage/store.ts";

/** All that one server's behaviour depends on. Each part declares what it uses. Times are in milliseconds. */
export interface ReplicaSettings extends ReplicationSettings, FrontendSettings, SequencerSettings, StoreSettings {
  /** With it, a server without a quorum answers reads. */
  readonly readOnlyMode: boolean;
  readonly limits: Limits;
}
