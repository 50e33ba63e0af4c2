import type { ConnectionOptions } from "node:tls";
import { isUint8Array } from "node:util/types";
import type { SaslOptions } from "../auth/sasl-client.ts";
import { DEFAULT_MAX_REQUEST_BYTES } from "../protocol/codes.ts";
import { type Acl, OPEN_ACL } from "../protocol/records.ts";
import {
  checkArray,
  checkSignal,
  copyOfAcl,
  copyOfOptions,
  copyOfValue,
  describe,
  kindOf,
  refuse,
} from "./arguments.ts";
import { warnOfUnknownOptions, warnOnce } from "./warnings.ts";

export type State = "connecting" | "connected" | "read-only" | "expired" | "closed";

/** "local" is the connected server's copy, which may lag. "linearizable" reflects every write completed before. */
export type Consistency = "local" | "linearizable";

/** A string is stored as UTF-8. */
export type Value = string | Uint8Array | null;

export interface Credentials {
  readonly scheme: string;
  /** For `digest`, `user:password`. */
  readonly credentials: string | Uint8Array;
}

/** What another client needs to take a session over. */
export interface SessionTicket {
  readonly id: bigint;
  readonly password: Uint8Array;
  /** Keeps the new owner from reading older state than this. */
  readonly lastZxid?: bigint;
}

export interface CallOptions {
  readonly signal?: AbortSignal;
}

export interface ReadOptions extends CallOptions {
  readonly consistency?: Consistency;
}

export interface VersionOptions extends CallOptions {
  /** Refuse unless the node is at this version. */
  readonly version?: number;
}

/** `console`, pino and winston all fit. */
export interface ClientLog {
  debug(message: string): void;
  info(message: string): void;
  warn(message: string): void;
}

/** Times are in milliseconds. */
export interface ConnectOptions extends CallOptions {
  /** What to ask for; the server may grant another. Default 30,000. */
  readonly sessionTimeout?: number;
  /** When `connect` gives up. Default 10,000; `Infinity` keeps trying. */
  readonly connectTimeout?: number;
  /** How long a call waits for a reconnect. Default: the session timeout. */
  readonly waitTimeout?: number;
  /** Open a new session after each expiry. By default "expired" is final. */
  readonly renewSession?: boolean;
  /** Take this session over. */
  readonly session?: SessionTicket;
  /** Accept a server that has lost its quorum, until a better one is found. */
  readonly readOnly?: boolean;
  readonly auth?: readonly Credentials[];
  readonly sasl?: SaslOptions;
  /** Node's options, or `true` for its defaults. */
  readonly tls?: ConnectionOptions | boolean;
  /** For nodes created without one, parents and recipes' nodes included. Default `ACL.open`. */
  readonly acl?: readonly Acl[];
  /** For reads that name none. Default "local". */
  readonly consistency?: Consistency;
  /** The servers' `jute.maxbuffer`. Default 1,048,575. */
  readonly maxRequestBytes?: number;
  /** Is told of connections, failed attempts and expiries. By default nothing is logged. */
  readonly log?: ClientLog;
  /** @internal If its login has the right too, no operator's limit applies to this client. */
  readonly isOperatorTool?: boolean;
}

type Defaulted = "sessionTimeout" | "connectTimeout" | "acl" | "consistency" | "maxRequestBytes";
export type Settings = ConnectOptions &
  Required<Pick<ConnectOptions, Defaulted>> & {
    /** Only a server's word ends the session, however long none is heard. */
    readonly neverSelfExpire?: boolean;
  };

export const CONNECT_OPTIONS: readonly (keyof ConnectOptions)[] = [
  "sessionTimeout",
  "connectTimeout",
  "waitTimeout",
  "renewSession",
  "session",
  "readOnly",
  "auth",
  "sasl",
  "tls",
  "acl",
  "consistency",
  "maxRequestBytes",
  "log",
  "isOperatorTool",
  "signal",
];
const SASL_OPTIONS = {
  "DIGEST-MD5": ["mechanism", "user", "password"],
  GSSAPI: ["mechanism", "principal", "keytab", "ticketCache", "serverPrincipal"],
};

export const MAX_INT = 2 ** 31 - 1;

export function checkInteger(name: string, value: number, min: number, max = MAX_INT): number {
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  return refuse(`${name} must be a whole number from ${min} to ${max}, not ${describe(value)}`);
}

export function isLinearizable(consistency: Consistency): boolean {
  if (consistency === "local" || consistency === "linearizable") return consistency === "linearizable";
  return refuse(`consistency must be "local" or "linearizable", not ${describe(consistency)}`);
}

export function copyOfLogin(login: Credentials): Credentials {
  const { scheme, credentials } = login ?? {};
  if (typeof scheme !== "string") refuse(`a login's scheme must be a string, such as "digest", not ${kindOf(scheme)}`);
  if (typeof credentials !== "string" && credentials !== null && !isUint8Array(credentials)) {
    refuse(`a login's credentials must be a string or bytes, not ${kindOf(credentials)}`);
  }
  return { scheme, credentials: copyOfValue(credentials) };
}

function copyOfTicket({ id, password, lastZxid }: SessionTicket): SessionTicket {
  if (typeof id !== "bigint" || typeof (lastZxid ?? 0n) !== "bigint") {
    refuse("session must be what detach() gave: its id and lastZxid are bigints");
  }
  return { id, password: copyOfValue(password), lastZxid };
}

function copyOfSasl(sasl: SaslOptions): SaslOptions {
  const known = SASL_OPTIONS[sasl.mechanism];
  if (known) warnOfUnknownOptions("sasl", sasl, known);
  return copyOfOptions(sasl);
}

function usableLog(log: ClientLog): ClientLog | undefined {
  if ([log.debug, log.info, log.warn].every((method) => typeof method === "function")) return log;
  warnOnce("ZABRA_UNKNOWN_OPTION", 'connect ignores "log", which needs the methods debug, info and warn.');
  return undefined;
}

/** Every reconnect reads the settings again, so they share no list or buffer with the caller. */
export function settingsOf(options: ConnectOptions): Settings {
  if (options === null) refuse("options go in an object, such as { sessionTimeout: 10000 }");
  const {
    sessionTimeout = 30_000,
    connectTimeout = 10_000,
    acl = OPEN_ACL,
    consistency = "local",
    maxRequestBytes = DEFAULT_MAX_REQUEST_BYTES,
    waitTimeout = 0,
    auth,
    session,
    sasl,
    tls,
    log,
  } = options;
  checkInteger("sessionTimeout", sessionTimeout, 1, MAX_INT >> 1);
  if (connectTimeout !== Infinity) checkInteger("connectTimeout", connectTimeout, 1);
  if (waitTimeout !== Infinity) checkInteger("waitTimeout", waitTimeout, 0);
  checkInteger("maxRequestBytes", maxRequestBytes, 1);
  isLinearizable(consistency);
  checkSignal(options.signal);
  return {
    ...options,
    sessionTimeout,
    connectTimeout,
    consistency,
    maxRequestBytes,
    acl: acl && copyOfAcl(acl),
    auth: auth && Array.from(Symbol.iterator in Object(auth) ? auth : checkArray("auth", auth), copyOfLogin),
    session: session && copyOfTicket(session),
    sasl: sasl && copyOfSasl(sasl),
    tls: tls && typeof tls === "object" ? { ...tls } : tls,
    log: log && usableLog(log),
  };
}
