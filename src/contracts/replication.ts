/** How a server and its replication see each other. ZAB, in `zab/`, is one kind of replication. */
import type { AwakeClock } from "../base/awake-clock.ts";
import type { Warn } from "../base/warnings.ts";
import type { Reader, Writer } from "../protocol/jute.ts";
import type { Host, Link, LinkHandler, PeerPort } from "./host.ts";
import type { Journal } from "./journal.ts";
import type { Capacity } from "./limits.ts";
import type { Member, Membership } from "./membership.ts";
import type { SnapshotHead, SnapshotSink, StateMachine } from "./state-machine.ts";

/** Times are in milliseconds. */
export interface ReplicationSettings {
  readonly serverId: number;
  /** It comes from zoo.cfg. A standalone server is its only member. */
  readonly membership: Membership;
  /** With it, a membership in the log overrules an older one in zoo.cfg. */
  readonly reconfigEnabled: boolean;
  /** With it, data that is run without its ensemble may go back to it, and lead it. */
  readonly aloneMayReturn?: boolean;
  /** A leader commits only this many bytes ahead of its own disk. */
  readonly limits: { readonly transactionBytes: number };
  readonly tickTime: number;
  /** It counts ticks, as `syncLimit` does. */
  readonly initLimit: number;
  readonly syncLimit: number;
  readonly heartbeatInterval: number;
  /** How long a leader may stay silent. */
  readonly leaderTimeout: number;
  /** On links that have been steady, a quorum may give up a leader that has been silent for only this long. */
  readonly suspectLeaderAfter?: number;
  /** A new epoch begins after this many transactions. By default that is shortly before the 32-bit counter runs out. */
  readonly transactionsPerEpoch?: number;
}

/** What a replication is built from. */
export interface ReplicationParts {
  readonly settings: ReplicationSettings;
  readonly host: Host;
  readonly awake: AwakeClock;
  readonly journal: Journal;
  readonly application: Application;
  readonly warn: Warn;
  /** It is told to the other servers. */
  readonly capacity: Capacity;
}

/** It finds a leader, and keeps the journal and the application in step with the other servers'. */
export interface Replication {
  /** The committed membership and, while a change is logged but not committed, the next. */
  readonly memberships: readonly Membership[];
  /** What a snapshot of the application must record, if it is begun now. */
  readonly snapshotHead: SnapshotHead;
  /** Whether the applied state is fit to be read while there is no leader. */
  readonly mayServeReadOnly: boolean;
  /** Whether a quorum has a new leader, and this server is about to serve under it. */
  readonly isForming: boolean;
  /** What every member supports, as a mask of `Feature`s. */
  readonly features: number;
  /** What the other voters can hold, by their ids. Each is as last heard, and one of the first release is left out. */
  readonly capacities: ReadonlyMap<number, Capacity>;

  /** From now on peers may be handed in. `hasOtherData` says that ZooKeeper's files are yet to be taken over. */
  greetPeers(hasOtherData: boolean): void;
  /** Recovers from the journal, a slice each turn. */
  load(loaded: () => void): void;
  /** Begins to look for a leader. */
  start(): void;
  /** A leader hands over first. */
  stop(done: () => void): void;
  /** The server calls this twice in each heartbeat interval. */
  tick(): void;
  /** Tells the servers that wait to hear from this one, from within a long step, that it is alive. */
  sayBusy(): void;
  /** The journal has more on disk. */
  onDurable(): void;
  accept(port: PeerPort, link: Link): LinkHandler;
  /** Returns who will take over, or undefined if this server does not lead or that one cannot. */
  handOver(to?: number): number | undefined;
  whyNotServing(): string;
  report(): ReplicationReport;
}

export interface ReplicationReport {
  /** This server, as the latest membership that lists it has it. */
  readonly self: Member | undefined;
  readonly isVoter: boolean;
  /** The server that it follows or is catching up with, or itself if it leads or is about to. */
  readonly leader: Member | undefined;
  /** Transactions that the leader is known to have committed, and that are not applied here. */
  readonly lag: number;
  /** It is empty unless this server leads. */
  readonly learners: readonly LearnerReport[];
  /** On a leader: the barriers that wait for a quorum to answer. */
  readonly pendingSyncs?: number;
  /** It is set while ZooKeeper is in charge. */
  readonly standby?: StandbyReport;
}

export interface StandbyReport {
  readonly isTrial: boolean;
  /** With ZooKeeper's digests, since the start. */
  readonly comparisons: number;
  /** How often the tree has differed from ZooKeeper's, before the start too. */
  readonly differences: number;
}

export interface LearnerReport {
  readonly id: number;
  /** A server that is not in the membership syncs as a guest, without a vote. */
  readonly role: Member["role"] | "guest";
  readonly synced: boolean;
  /** Committed transactions that it has not acknowledged. */
  readonly lag: number;
}

/** The way to the leader. A leader has one to itself. */
export interface Upstream {
  readonly epoch: number;
  /** It marks the transactions that this server's requests became. No other link of the epoch has the same. */
  readonly origin: number;
  /** Its barriers do not show that the leader still led. */
  readonly hasWeakBarriers?: boolean;
  /** The payload is copied or used up within the call. */
  forward(payload: Buffer): void;
  /** `barrierPassed` follows once all that the leader had ordered by then is applied here, and it still led. */
  barrier(id: number): void;
  /** Sends a payload to another server's `relayed`, if the replication has `Feature.control`. It may be lost. */
  relay?(to: number, payload: Buffer): void;
}

/** What a leader offers to the code that turns requests into transactions. */
export interface Leadership {
  /** It is false once the leader is handing over. */
  readonly accepting: boolean;
  /** The zxid of the last transaction proposed. */
  readonly proposed: bigint;
  /** What every member supports, as a mask of `Feature`s. */
  readonly features: number;
  /** Returns the place for exactly one more transaction. */
  propose(): Writer;
  /** Proposes a reconfig, whose transaction the caller writes at once. */
  proposeMembership(membership: Membership, write: (out: Writer) => void): void;
  /** Whether enough of the membership's voters are in step to carry on. */
  hasQuorumIn(membership: Membership): boolean;
  /** When the origin was last heard, by the awake clock. It is undefined if its link is gone. */
  heardFrom(origin: number): number | undefined;
  notify(origin: number, payload: Buffer): void;
}

/** The server that replication works for. */
export interface Application extends StateMachine {
  /** It is false once `receive` has dropped the state, until that snapshot is finished or `restore` is done. */
  isWhole(): boolean;
  /** As `load`, for a leader's snapshot. If memory is too small for two states, the present one is dropped on the way. */
  receive(head: SnapshotHead): SnapshotSink;
  /** Brings a dropped state back from the journal, unless that is damaged. Otherwise it is done at once. */
  restore(done: () => void): void;
  /** The digest of the state as it has been applied. */
  digest(): number;
  /**
   * By now each write that was forwarded over an earlier link has been applied, or never will be. `missedNoNotice` says
   * that no session of this server has moved without its knowledge, unless this same leader knows of the move.
   */
  serve(upstream: Upstream, missedNoNotice: boolean, leadership?: Leadership): void;
  /** After a handover, this server has had every notice of its leader. */
  leaderLost(handedOver: boolean): void;
  barrierPassed(id: number): void;
  /** The leader has sent this with `Leadership.notify`. */
  noticed(payload: Reader): void;
  /** That server has sent this with `Upstream.relay`. An empty payload says that the leader cannot reach it. */
  relayed(from: number, payload: Buffer): void;
  /** This and the next two are called only on the leader. The payload is the application's to keep. */
  forwarded(origin: number, payload: Reader): void;
  /** Calls back once all that has been forwarded so far is proposed, unless the origin is lost first. */
  afterForwarded(origin: number, reached: () => void): void;
  originLost(origin: number): void;
  /** The same process has joined again, and may have kept its connections. */
  originReplaced(earlier: number, origin: number): void;
  /** The committed membership has a new version. */
  membershipChanged(membership: Membership): void;
}
