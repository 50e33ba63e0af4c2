import type { Host } from "../protocol/host.ts";
import type { Journal } from "../protocol/journal.ts";
import type { Reader, Writer } from "../protocol/jute.ts";
import type { Membership } from "../protocol/membership.ts";
import type { StateMachine } from "../protocol/state-machine.ts";
import type { AwakeClock } from "./awake-clock.ts";
import type { History } from "./history.ts";

export interface ZabSettings {
  readonly serverId: number;
  readonly membership: Membership;
  readonly reconfigEnabled: boolean;
  readonly tickTime: number;
  readonly initLimit: number;
  readonly syncLimit: number;
  readonly heartbeatInterval: number;
  readonly leaderTimeout: number;
  readonly transactionsPerEpoch?: number;
  /** With it, data that is run without its ensemble may go back to it, and lead it. */
  readonly aloneMayReturn?: boolean;
}

/** The way to the leader, on a leader too. */
export interface Upstream {
  readonly epoch: number;
  /** Marks the transactions that this server's requests became. No other link of the epoch has it. */
  readonly origin: number;
  /** The payload is copied or used up within the call. */
  forward(payload: Buffer): void;
  /** `barrierPassed` follows once all that the leader had ordered by then is applied here, and it still led. */
  barrier(id: number): void;
}

/** What a leader offers to the code that turns requests into transactions. */
export interface Leadership {
  /** False once it is handing over. */
  readonly accepting: boolean;
  /** The zxid of the last transaction proposed. */
  readonly proposed: bigint;
  /** The place for exactly one more transaction. */
  propose(): Writer;
  /** The same for a reconfig, which the caller writes at once. */
  proposeMembership(membership: Membership, write: (out: Writer) => void): void;
  /** Whether enough of the membership's voters are in step to carry on. */
  hasQuorumIn(membership: Membership): boolean;
  /** When the origin was last heard, by the awake clock; undefined if its link is gone. */
  heardFrom(origin: number): number | undefined;
  notify(origin: number, payload: Buffer): void;
}

/** The server that replication works for. */
export interface Application extends StateMachine {
  /** Of the state as it has been applied. */
  digest(): number;
  /** How many milliseconds one transaction may keep a healthy server from sending anything. Slow to work out. */
  longestStep(): number;
  serve(upstream: Upstream, leadership?: Leadership): void;
  /**
   * After a handover, all that was forwarded is either applied or dropped, so clients may stay. Otherwise the
   * fate of their requests is unknown.
   */
  leaderLost(handedOver: boolean): void;
  barrierPassed(id: number): void;
  noticed(payload: Reader): void;
  /** On the leader. */
  forwarded(origin: number, payload: Reader): void;
  originLost(origin: number): void;
  /** Its committed membership has a new version. */
  membershipChanged(membership: Membership): void;
}

export interface Context {
  readonly settings: ZabSettings;
  readonly host: Host;
  /** A random number, never 0, that tells this process from any other with the same server id. */
  readonly process: number;
  readonly awake: AwakeClock;
  readonly journal: Journal;
  readonly history: History;
  readonly application: Application;
  /** Logs a warning, unless one on that topic was logged a moment ago. */
  readonly warn: (topic: string, message: string) => void;
}

/** Why a role ended. */
export interface Ending {
  readonly reason: string;
  /** Who is to lead next, after a handover. */
  readonly successor?: number;
  /** Trying the same again at once would end the same way. */
  readonly backOff?: boolean;
}

export function diskIsStalled({ journal, host, settings }: Context): boolean {
  return (
    journal.busySince !== undefined && host.clock.now() - journal.busySince > settings.syncLimit * settings.tickTime
  );
}

/** Whether a peer has been silent for too long. */
export function isSilent({ application, awake }: Context, heardAt: number, patience: number): boolean {
  const silence = awake.now() - heardAt;
  return silence > patience && silence > application.longestStep();
}
