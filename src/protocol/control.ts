/** What an operator's tools ask with the `control` extension, and are told. It travels as JSON, so ids are hex. */

export const MEASURES = ["requests", "reads", "writes", "bytes", "events", "errors"] as const;
export type Measure = (typeof MEASURES)[number];
export type Counts = Record<Exclude<Measure, "requests">, number>;

export const MAX_TOP_SECONDS = 60;
export const MAX_TOP_ROWS = 100;
/** An audit line has room for this many ids. */
export const MAX_KILLS = 200;

export function measureOf(counts: Counts, measure: Measure): number {
  return measure === "requests" ? counts.reads + counts.writes : counts[measure];
}

export interface BusySession extends Counts {
  readonly session: string;
  readonly address: string;
  readonly logins: readonly string[];
  /** The path that most of its traffic concerns, if there is one. */
  readonly path?: string;
}

export interface Busiest {
  readonly total: Counts;
  readonly sessions: BusySession[];
  readonly addresses: (Counts & { readonly address: string })[];
  /** Creates and deletes count under their parent, as `/parent/*`. */
  readonly paths: (Counts & { readonly path: string })[];
}

export interface Coverage {
  /** The ids of the members that did not answer. */
  readonly missing: number[];
}

/** Where a session was last connected. */
export interface Whereabouts {
  readonly address: string;
  readonly port: number;
  readonly server: number;
  /** Each is `scheme:name`, with no secret in it. */
  readonly logins: readonly string[];
  readonly connectedAt: number;
}

export interface SessionDetails extends Partial<Whereabouts> {
  readonly session: string;
  /** It is `unknown` if the server that had it last did not answer. */
  readonly state: "connected" | "disconnected" | "unknown" | "killed" | "closing";
  readonly openedAt: number;
  readonly timeout: number;
  readonly watches: number;
  readonly ephemeralCount: number;
  /** A few of them. Where a path was asked for, these are the oldest, and only those at or below it count. */
  readonly ephemerals: readonly { readonly path: string; readonly czxid: string }[];
  /** It belongs to a tool of an operator, such as the one that asks. */
  readonly isOperator: boolean;
}

export interface Limit {
  /** A session id, an address or network, or a login. */
  readonly target: string;
  /** Requests per second on each server. At 0 the target is shut out. */
  readonly rate: number;
  /** When the leader lifts it, by its wall clock. */
  readonly until?: number;
}

export const LOG_LEVELS = ["debug", "info", "warn", "error"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** The settings that can change while servers run. */
export interface LiveSettings {
  readonly logLevel?: LogLevel;
  readonly maxClientCnxns?: number;
  readonly maxCnxns?: number;
  readonly enforceQuota?: boolean;
}

export interface ControlApi {
  top(question: { seconds: number; sort: Measure; rows: number }): Busiest & Coverage;
  /** A session must match all of `targets`. The answer has a cursor unless it is the last page. */
  sessions(question: {
    targets: string[];
    path?: string;
    cursor?: number;
  }): Coverage & { sessions: SessionDetails[]; cursor?: number };
  /** Gives those that were alive, each with the milliseconds until its ephemerals go. */
  kill(question: { sessions: string[]; now: boolean }): { session: string; delay: number }[];
  limit(question: { target: string; rate: number; seconds?: number }): Limit;
  lift(question: { target: string }): Limit;
  limits(question: object): Limit[];
  /** Without a value, each server goes back to its own configuration. */
  set(question: { name: string; value?: string }): LiveSettings;
  settings(question: object): Coverage & { overrides: LiveSettings; servers: (LiveSettings & { id: number })[] };
}

export type Question<Name extends keyof ControlApi> = Parameters<ControlApi[Name]>[0];
export type Answer<Name extends keyof ControlApi> = ReturnType<ControlApi[Name]>;

export interface Failure {
  readonly code: number;
  readonly message: string;
}

export type Outcome<Result = unknown> = { readonly result: Result } | Failure;
