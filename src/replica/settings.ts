import type { Membership } from "../protocol/membership.ts";

/** What one server's behaviour depends on. Times are in milliseconds. */
export interface ReplicaSettings {
  readonly serverId: number;
  /** From zoo.cfg. A standalone server is its only member. */
  readonly membership: Membership;
  /** With it, a membership in the log overrules an older one in zoo.cfg. */
  readonly reconfigEnabled: boolean;
  /** With it, a reconfig must leave two voters. */
  readonly standaloneEnabled?: boolean;
  /** Without it, a reconfig may give each server only one address. */
  readonly multiAddress?: boolean;
  readonly readOnlyMode: boolean;
  /** With it, data that is run without its ensemble may go back to it, and lead it. */
  readonly aloneMayReturn?: boolean;

  readonly tickTime: number;
  /** In ticks, as is `syncLimit`. */
  readonly initLimit: number;
  readonly syncLimit: number;
  readonly heartbeatInterval: number;
  /** How long a leader may stay silent. */
  readonly leaderTimeout: number;
  /** A new epoch begins after this many transactions. By default, shortly before the 32-bit counter runs out. */
  readonly transactionsPerEpoch?: number;
  readonly minSessionTimeout: number;
  readonly maxSessionTimeout: number;

  /** 0 means no limit, here and in `maxCnxns`. */
  readonly maxClientCnxns: number;
  readonly maxCnxns: number;
  /** Writes that this server has passed on and not yet applied. */
  readonly globalOutstandingLimit: number;
  readonly maxRequestBytes: number;
  /** At this size the tree refuses to grow. */
  readonly maxTreeBytes: number;
  readonly maxWatches: number;
  /** A token bucket for new connections; 0 tokens turn it off. */
  readonly connectionThrottle: { readonly tokens: number; readonly fillTime: number; readonly fillCount: number };

  readonly extendedTypesEnabled: boolean;
  readonly containerCheckInterval: number;
  readonly enforceQuota: boolean;
  /** Every read waits for the barrier that `sync` uses. */
  readonly linearizableReads: boolean;

  readonly snapCount: number;
  readonly snapSizeLimitBytes: number;
  /** The size of a log segment. */
  readonly preAllocBytes: number;
  readonly purge: boolean;
  readonly snapRetainCount: number;
  /** Purging keeps at least this much of the log. */
  readonly logRetainBytes: number;
}
