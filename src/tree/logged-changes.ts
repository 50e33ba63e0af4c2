/** Transactions in one shape, whichever server logged them. */
import type { Acl } from "../protocol/records.ts";

export interface Create {
  readonly type: "create";
  readonly path: string;
  readonly data: Buffer | null;
  readonly acl: readonly Acl[];
  /** A session, or the mark of a container or TTL node. */
  readonly owner: bigint;
  /** The parent's count of children ever created, this one included. */
  readonly parentCounter: number;
}

export type Change =
  | Create
  | { readonly type: "delete"; readonly path: string }
  | {
      readonly type: "setData" | "reconfig";
      readonly path: string;
      readonly data: Buffer | null;
      readonly version: number;
    }
  | { readonly type: "setACL"; readonly path: string; readonly acl: readonly Acl[]; readonly version: number }
  | { readonly type: "check"; readonly path: string; readonly version: number }
  | { readonly type: "createSession"; readonly timeout: number }
  | { readonly type: "closeSession" /** Only Zabra logs this. */; readonly expired?: boolean }
  | { readonly type: "killSession" /** Only Zabra logs this. */ }
  | { readonly type: "error"; readonly code: number };

export interface Transaction {
  readonly zxid: bigint;
  readonly time: number;
  readonly session: bigint;
  readonly multi: boolean;
  /** A closeSession is followed by the deletions of its ephemerals, where the log lists them. */
  readonly changes: readonly Change[];
}

/** A place in a history. */
export type Point = { readonly zxid: bigint } | { readonly time: number };

type Stamped = Pick<Transaction, "zxid" | "time">;

export function isAfter({ zxid, time }: Stamped, point: Point): boolean {
  return "zxid" in point ? zxid > point.zxid : time > point.time;
}

export function isBefore({ zxid, time }: Stamped, point: Point): boolean {
  return "zxid" in point ? zxid < point.zxid : time < point.time;
}

export const CHANGE_TYPES: readonly Change["type"][] = [
  "create",
  "delete",
  "setData",
  "setACL",
  "check",
  "reconfig",
  "createSession",
  "closeSession",
  "error",
];
