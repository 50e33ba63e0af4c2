/** Checks of what callers pass, and copies of whatever is read after a call has returned. */
import { isUint8Array } from "node:util/types";
import type { Acl } from "../protocol/records.ts";
import { BadArgumentsError } from "./errors.ts";
import { warnOfUnknownOptions } from "./warnings.ts";

const CALL = ["signal"];
const READ = [...CALL, "consistency"];
const WATCHED_READ = [...READ, "watch"];
const VERSIONED = [...CALL, "version"];
export const NODE_KIND = ["ephemeral", "sequential", "container", "ttl", "acl"];
const CREATE = [...CALL, ...NODE_KIND, "parents"];

/** Other clients take a version, an ACL or a watcher where these take options. To ignore one would do something else. */
const STRICT_CALLS = {
  create: CREATE,
  createJSON: CREATE,
  createProtected: [...CALL, "acl"],
  create2: [...CALL, ...NODE_KIND],
  createIfNotExists: [...CALL, "ephemeral", "container", "acl"],
  delete: VERSIONED,
  deleteRecursive: [...CALL, "limit", "asOf"],
  setData: VERSIONED,
  setJSON: VERSIONED,
  setACL: VERSIONED,
  exists: WATCHED_READ,
  getData: WATCHED_READ,
  getText: WATCHED_READ,
  getJSON: WATCHED_READ,
  getChildren: [...WATCHED_READ, "only"],
  getChildren2: [...WATCHED_READ, "only"],
  getConfig: WATCHED_READ,
  getAllChildrenNumber: READ,
  getEphemerals: READ,
  getACL: READ,
  multi: CALL,
  multiRead: READ,
};

const OPTIONS_BY_CALL = {
  ...STRICT_CALLS,
  sync: CALL,
  ready: CALL,
  retry: CALL,
  reconfig: CALL,
  addAuth: CALL,
  whoAmI: CALL,
  addWatch: [...CALL, "recursive"],
  watch: [...CALL, "type", "maxBuffered"],
  checkWatches: CALL,
  removeWatches: CALL,
  ensurePath: [...CALL, "container"],
  update: CALL,
  deleteAll: [...CALL, "onProgress"],
  walk: [...READ, "onDenied"],
  listChildren: [...READ, "onDenied", "data"],
  changes: [...READ, "after", "snapshot", "progressInterval"],
};

export type CallName = keyof typeof OPTIONS_BY_CALL;

/** Names what was given without showing it, for arguments that may be secret. */
export function kindOf(value: unknown): string {
  if (value === null || value === undefined) return String(value);
  if (Array.isArray(value)) return "an array";
  return typeof value === "object" ? "an object" : `a ${typeof value}`;
}

/** Names what was given so that 5000 and "5000" read differently. */
export function describe(value: unknown): string {
  if (typeof value === "string") return `the string ${JSON.stringify(value)}`;
  if (typeof value === "bigint") return `the bigint ${value}n`;
  return typeof value === "number" || typeof value === "boolean" ? String(value) : kindOf(value);
}

export function refuse(message: string): never {
  throw new BadArgumentsError({}, message);
}

export function checkOptions(call: CallName, options: { readonly signal?: AbortSignal }): void {
  if (options === null || ((typeof options !== "object" || Array.isArray(options)) && call in STRICT_CALLS)) {
    refuse("options go in an object, such as { version: 3 }, { acl } or { watch }");
  }
  warnOfUnknownOptions(call, options, OPTIONS_BY_CALL[call]);
  checkSignal(options.signal);
}

export function checkSignal(signal: AbortSignal | undefined): void {
  if (signal && typeof signal.addEventListener !== "function") {
    refuse(`signal must be an AbortSignal, such as controller.signal, not ${describe(signal)}`);
  }
}

export function checkFunction(name: string, value: unknown): void {
  if (typeof value !== "function") refuse(`${name} must be a function, not ${describe(value)}`);
}

export function checkArray<List>(name: string, value: List): List {
  return Array.isArray(value) ? value : refuse(`${name} must be an array, not ${kindOf(value)}`);
}

/** An entry without `perms` would be stored as one that permits nothing. */
export function checkAcl(acl: readonly Acl[]): readonly Acl[] {
  for (const entry of checkArray("an ACL", acl)) {
    const isSound = typeof entry?.scheme === "string" && (typeof entry.id === "string" || entry.id === null);
    if (!isSound || Number.isNaN(Number(entry.perms))) {
      refuse('each entry of an ACL is { perms, scheme, id }, as ACL.digest("user", "password") builds it');
    }
  }
  return acl;
}

export function copyOfAcl(acl: readonly Acl[]): Acl[] {
  return checkAcl(acl).map(({ perms, scheme, id }) => ({ perms, scheme, id }));
}

/** The caller may reuse its buffer as soon as the call returns. */
export function copyOfValue<Given>(value: Given): Given | Buffer {
  return isUint8Array(value) ? Buffer.from(value) : value;
}

/** The copy has the same prototype, from which an option may be inherited. */
export function copyOfOptions<Options extends object>(options: Options): Options {
  return typeof options === "object" ? { __proto__: Object.getPrototypeOf(options), ...options } : options;
}
