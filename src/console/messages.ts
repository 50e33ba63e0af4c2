/** What the page and its server say to each other. Zxids and session ids are hex, and values base64. */

import type { ServerState } from "../client/srvr.ts";
import type { SubtreeUsage } from "../client/usage.ts";
import type { Answer, Coverage, Limit, Measure, SessionDetails } from "../protocol/control.ts";
import type { Acl, Identity, Stat } from "../protocol/records.ts";

export const MAX_MATCHES = 500;

export type NodeStat = { readonly [Name in keyof Stat]: Stat[Name] extends bigint ? string : number };
export type StatOrWhyNot = NodeStat | "missing" | "denied";

export interface NodeDetails {
  readonly stat: NodeStat;
  /** Missing where the login may read the ACL, but not the value. */
  readonly base64?: string;
  readonly acl: readonly Acl[];
  readonly line?: LockLine;
}

export interface Place {
  readonly path: string;
  readonly holds: boolean;
  readonly isReader: boolean;
  /** Missing where the node could not be read. */
  readonly owner?: { readonly session: string; readonly since: number; readonly value: string };
}

export interface LockLine {
  /** The first few, in order. */
  readonly places: Place[];
  readonly holders: number;
  readonly waiters: number;
}

export interface SubtreeCount {
  readonly below: number;
  /** Every node made up to this zxid was counted. */
  readonly zxid: string;
}

export interface Removal {
  readonly deleted: number;
  /** Deletes whose replies were lost. */
  readonly inDoubt: number;
  /** Why some or all of the subtree is left. */
  readonly problem?: string;
}

export interface Matches {
  readonly paths: string[];
  /** False if the search reached one of its limits. */
  readonly complete: boolean;
  /** How many nodes an ACL kept it from looking below. */
  readonly hidden: number;
}

/** An entry for `digest` may have a user's name as its id, and a password to make the hash from. */
export type AclEntry = Acl & { readonly password?: string };

export interface ChangeLine {
  /** "missed" stands for changes that went unreported. */
  readonly type: string;
  readonly path: string;
  readonly time: number;
  readonly zxid?: string;
  readonly preview?: string;
}

export interface HistoryLine extends Omit<ChangeLine, "zxid"> {
  /** The last zxid before it. */
  readonly before: string;
  /** Deletes in a row are one line, whose path is above them all. */
  readonly count: number;
  readonly lastTime: number;
}

export interface History {
  /** Newest first. */
  readonly lines: HistoryLine[];
  /** It goes back as far as the server's log does. */
  readonly complete: boolean;
}

/** As `zabra undo --json` prints it. */
export interface UndoPlan {
  readonly id: string;
  readonly counts: Record<"create" | "set" | "delete" | "acl" | "advance", number>;
  readonly leftAlone: Record<"ephemerals" | "lostEphemerals" | "ancestors" | "blocked" | "acls", number>;
  /** The deletes that were taken for the last `rm -r`. */
  readonly mistake?: { readonly session: string; readonly time: number; readonly deleted: number };
  /** The first few of each kind. */
  readonly steps: { readonly step: string; readonly path: string }[];
}

export interface Pulse {
  readonly servers: string;
  readonly readOnly: boolean;
  readonly canUndo: boolean;
  /** Missing while there is no connection. */
  readonly connectedTo?: string;
  readonly problem?: string;
  /** Missing until the server has told, which ZooKeeper before 3.7 cannot. */
  readonly identities?: Identity[];
  /** False for Apache ZooKeeper, whose watches bring no values. */
  readonly hasFeed: boolean;
  readonly streamProblem?: string;
  readonly changes: ChangeLine[];
  /** The `after` of the next pulse. The first one gives "". */
  readonly cursor: string;
}

export interface ServerSample extends Omit<ServerState, "zxid"> {
  readonly id?: number;
  readonly address: string;
  readonly zxid?: string;
  readonly lag?: number;
  /** The mean of the last seconds, in milliseconds. */
  readonly latency?: number;
  readonly refusesMntr?: boolean;
}

export interface Survey {
  readonly time: number;
  readonly servers: ServerSample[];
}

export interface SessionLine {
  readonly id: string;
  client?: string;
  server?: string;
  timeout?: number;
  /** The first few of `ephemeralCount`. */
  readonly ephemerals: string[];
  ephemeralCount: number;
}

export interface SessionList {
  readonly sessions: SessionLine[];
  readonly total: number;
  readonly own?: string;
  /** The ephemerals' paths are the servers' own, and so begin with it. */
  readonly chroot: string;
  /** Words that a whitelist lacks. */
  readonly refusedWords: string[];
  /** Reasons why the list may lack sessions. */
  readonly problems: string[];
}

/** Its paths are the servers' own, and so begin with the chroot. */
export type Top = Answer<"top"> & { readonly seconds: number; readonly chroot: string; readonly own: string };

export interface FoundSessions extends Coverage {
  /** The first few of `total`. */
  readonly sessions: SessionDetails[];
  readonly total: number;
  readonly chroot: string;
}

/** The node as the user saw it. `czxid` tells it from a later one of the same name and version. */
export interface Seen {
  readonly path: string;
  readonly version: number;
  readonly czxid: string;
}

/** Each is a POST of JSON to `api/<name>`. */
export interface Api {
  pulse(input: { after: string }): Pulse;
  survey(input: object): Survey;
  sessions(input: object): SessionList;
  stats(input: { paths: string[] }): StatOrWhyNot[];
  children(input: { path: string }): string[];
  node(input: { path: string }): NodeDetails;
  countSubtree(input: { path: string }): SubtreeCount;
  usage(input: { path: string; sort: "bytes" | "nodes" }): SubtreeUsage;
  history(input: { path: string }): History;
  pastValue(input: { path: string; before: string }): string;
  /** Without `before`, it goes back to just before the last `rm -r`. */
  planUndo(input: { path: string; before?: string; onlyMissing: boolean; acls: boolean }): UndoPlan;
  runUndo(input: { id: string }): null;
  search(input: { text: string }): Matches;
  create(input: { path: string; base64: string; sequential: boolean; inheritAcl: boolean }): string;
  save(input: Seen & { base64: string }): NodeStat;
  /** Its `version` is that of the ACL. */
  setAcl(input: Seen & { acl: AclEntry[] }): NodeStat;
  remove(input: Seen): null;
  /** Newcomers are nodes made after the zxid `countedAt`. */
  removeSubtree(input: Seen & { id: string; countedAt: string; withNewcomers: boolean }): Removal;
  removalProgress(input: { id: string; stop: boolean }): number;
  top(input: { sort: Measure }): Top;
  findSessions(input: { text: string }): FoundSessions;
  limits(input: object): Limit[];
  kill(input: { session: string; now: boolean }): Answer<"kill">;
  /** With 0 seconds it lasts until it is lifted. */
  limit(input: { target: string; rate: number; seconds: number }): Limit;
  lift(input: { target: string }): Limit;
}

export type Input<Name extends keyof Api> = Parameters<Api[Name]>[0];

export interface Failure {
  /** The client's name for the error, such as "BadVersionError", or "Refusal". */
  readonly name: string;
  readonly message: string;
  /** A write that failed in this way may have taken effect. */
  readonly isInDoubt: boolean;
}
