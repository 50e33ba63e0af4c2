import { Code } from "../protocol/codes.ts";

/** After "refused" nothing has changed. After "unknown" a write may or may not take effect. */
export type Outcome = "refused" | "unknown";

export interface ErrorDetails {
  readonly path?: string;
  readonly outcome?: Outcome;
  readonly index?: number;
  readonly cause?: unknown;
}

/** The base of every error that the client raises. */
export class ZooKeeperError extends Error {
  /** ZooKeeper's number for it, such as -101. */
  readonly code: number;
  readonly path: string | undefined;
  readonly outcome: Outcome;
  /** In a `multi`, the part that failed. */
  readonly index: number | undefined;

  constructor(code: number, message: string, { path, outcome = "refused", index, cause }: ErrorDetails = {}) {
    const subject = path === undefined ? "" : `${JSON.stringify(path)}: `;
    const part = index === undefined ? "" : ` (part ${index} of the multi)`;
    super(subject + message + part, cause === undefined ? undefined : { cause });
    this.name = new.target.name;
    this.code = code;
    this.path = path;
    this.outcome = outcome;
    this.index = index;
  }
}

type ErrorClass = new (details?: ErrorDetails, message?: string) => ZooKeeperError;

function withCode(code: number, usualMessage: string): ErrorClass {
  return class extends ZooKeeperError {
    constructor(details?: ErrorDetails, message = usualMessage) {
      super(code, message, details);
    }
  };
}

export class NoNodeError extends withCode(Code.NoNode, "the node or its parent does not exist") {}
export class NodeExistsError extends withCode(Code.NodeExists, "the node already exists") {}
export class NotEmptyError extends withCode(Code.NotEmpty, "the node has children") {}
export class BadVersionError extends withCode(Code.BadVersion, "the node is not at the expected version") {}
export class NoAuthError extends withCode(Code.NoAuth, "the ACL does not permit this") {}
export class InvalidACLError extends withCode(Code.InvalidACL, "the ACL is invalid, or needs a login first") {}
export class AuthFailedError extends withCode(Code.AuthFailed, "the server refused the login") {}
export class AuthRequiredError extends withCode(
  Code.SessionClosedRequireSaslAuth,
  "the server requires a valid login when connecting",
) {}
export class BadArgumentsError extends withCode(Code.BadArguments, "the server refused the arguments") {}
export class NoChildrenForEphemeralsError extends withCode(
  Code.NoChildrenForEphemerals,
  "an ephemeral node cannot have children",
) {}
export class NoWatcherError extends withCode(Code.NoWatcher, "there is no such watch") {}
export class NotReadOnlyError extends withCode(Code.NotReadOnly, "the server has no quorum, and serves only reads") {}
export class QuotaExceededError extends withCode(Code.QuotaExceeded, "this would exceed a quota") {}
export class UnimplementedError extends withCode(Code.Unimplemented, "the server lacks this feature, or has it off") {}
export class SessionExpiredError extends withCode(Code.SessionExpired, "the session has expired") {}
export class ConnectionLossError extends withCode(Code.ConnectionLoss, "the connection was lost") {}
/** `connect` found no server. */
export class ConnectError extends withCode(Code.ConnectionLoss, "no server could be reached") {}
export class ClosedError extends withCode(Code.SessionExpired, "the client is closed") {}
/** The signal's reason is the `cause`. */
export class AbortError extends withCode(Code.OperationTimeout, "the call was aborted") {}
export class RequestTooLargeError extends withCode(Code.BadArguments, "the request is too large") {}
/** A node's value is not the text or the JSON that was asked for. */
export class BadValueError extends withCode(Code.MarshallingError, "the value cannot be decoded") {}

/** No server has the changes that a feed asked for any more. */
export class HistoryLostError extends ZooKeeperError {
  constructor(
    path: string,
    /** The oldest `after` that would work. */
    readonly oldestZxid: bigint,
    message: string,
  ) {
    super(Code.BadArguments, message, { path });
  }
}

/**
 * Gives each class the name of its key, which a minifier leaves alone. It also makes `instanceof` accept the errors of
 * another copy of this package, such as the CommonJS one beside the ES modules.
 */
export function registerErrors(classes: Record<string, new (...args: never[]) => Error>): void {
  for (const [name, Class] of Object.entries(classes)) {
    const brand = Symbol.for(`zabra.${name}`);
    Object.defineProperty(Class, "name", { value: name });
    Object.defineProperties(Class.prototype, {
      name: { value: name, writable: true, configurable: true },
      [brand]: { value: true },
    });
    Object.defineProperty(Class, Symbol.hasInstance, {
      value(this: unknown, value: unknown): boolean {
        // A program's own subclass inherits this method, and has no brand.
        return this === Class ? brand in Object(value) : Function.prototype[Symbol.hasInstance].call(this, value);
      },
    });
  }
}

registerErrors({
  ZooKeeperError,
  NoNodeError,
  NodeExistsError,
  NotEmptyError,
  BadVersionError,
  NoAuthError,
  InvalidACLError,
  AuthFailedError,
  AuthRequiredError,
  BadArgumentsError,
  NoChildrenForEphemeralsError,
  NoWatcherError,
  NotReadOnlyError,
  QuotaExceededError,
  UnimplementedError,
  SessionExpiredError,
  ConnectionLossError,
  ConnectError,
  ClosedError,
  AbortError,
  RequestTooLargeError,
  BadValueError,
  HistoryLostError,
});

const CLASSES = new Map<number, ErrorClass>([
  [Code.NoNode, NoNodeError],
  [Code.NodeExists, NodeExistsError],
  [Code.NotEmpty, NotEmptyError],
  [Code.BadVersion, BadVersionError],
  [Code.NoAuth, NoAuthError],
  [Code.InvalidACL, InvalidACLError],
  [Code.AuthFailed, AuthFailedError],
  [Code.SessionClosedRequireSaslAuth, AuthRequiredError],
  [Code.BadArguments, BadArgumentsError],
  [Code.NoChildrenForEphemerals, NoChildrenForEphemeralsError],
  [Code.NoWatcher, NoWatcherError],
  [Code.NotReadOnly, NotReadOnlyError],
  [Code.QuotaExceeded, QuotaExceededError],
  [Code.Unimplemented, UnimplementedError],
  [Code.SessionExpired, SessionExpiredError],
  [Code.ConnectionLoss, ConnectionLossError],
  [Code.SessionMoved, ConnectionLossError],
]);

const UNDECIDED = new Set<number>([Code.SystemError, Code.ConnectionLoss, Code.OperationTimeout, Code.RequestTimeout]);

/** The error for a code in a server's reply. */
export function errorOf(code: number, path?: string, index?: number): ZooKeeperError {
  const details: ErrorDetails = { path, index, outcome: UNDECIDED.has(code) ? "unknown" : "refused" };
  const Known = CLASSES.get(code);
  if (Known) return new Known(details);
  const name = Object.entries(Code).find(([, value]) => value === code)?.[0] ?? "an unknown error";
  return new ZooKeeperError(code, `the server answered ${name} (${code})`, details);
}

/** For `catch`: turns errors of these classes into `undefined`. */
export function ignore(...classes: (new (...args: never[]) => ZooKeeperError)[]): (error: unknown) => undefined {
  return (error) => {
    if (!classes.some((Ignored) => error instanceof Ignored)) throw error;
    return undefined;
  };
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
