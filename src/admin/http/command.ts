import type { Readable } from "node:stream";
import type { Log } from "../../contracts/host.ts";
import type { Acl } from "../../protocol/records.ts";
import type { DiskReading } from "../disk-figures.ts";
import type { Monitor } from "../monitor.ts";

export interface AdminContext {
  readonly monitor: Monitor;
  readonly log: Log;
  /** Runs what changes the core, so that an exception there stops the server. */
  readonly enter: (task: () => void) => void;
}

export interface LimitedClearance {
  /** Whether the client port would give the caller the value of a node with this ACL, and the whole ACL. */
  maySee(acl: readonly Acl[]): boolean;
}

/** What a caller may learn of the tree. Only "everything" includes the sessions' passwords. */
export type Clearance = "everything" | LimitedClearance;

export interface CommandCall extends AdminContext {
  readonly clearance: Clearance;
  readonly query: URLSearchParams;
  /** The caller's address, for the log. */
  readonly from: string;
  /** Aborts when the caller hangs up. */
  readonly signal: AbortSignal;
}

export interface Command {
  /** The first is the one that answers and the index show. */
  readonly names: readonly string[];
  /** It is answered even while the server does not serve. */
  readonly always?: boolean;
  /** It needs every permission on the root. */
  readonly guarded?: boolean;
  /** It gives out what the data folder holds, so the right to read that folder serves too. */
  readonly readsData?: boolean;
  readonly postOnly?: boolean;
  /** These figures are refreshed before it runs. */
  readonly needs?: DiskReading;
  /** Returns the fields of the JSON answer, or a `Download`. */
  run(call: CommandCall): object | Promise<object>;
}

export class Download {
  constructor(
    readonly headers: Record<string, string>,
    readonly body?: Readable,
  ) {}
}

export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}
