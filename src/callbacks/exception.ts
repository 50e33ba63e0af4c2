import { ClosedError, ZooKeeperError } from "../client/errors.ts";
import { Code } from "../protocol/codes.ts";

/** Turns "NoNode" into "NO_NODE", and "APIError" into "API_ERROR". */
const shouted = (name: string): string =>
  name.replace(/(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])/g, "_").toUpperCase();
const NAMES = new Map<number, string>(Object.entries(Code).map(([name, code]) => [code, shouted(name)]));

/** What a callback gets when its call fails. The `cause` is the `ZooKeeperError`, which says more. */
export class Exception extends Error {
  static readonly OK: number = Code.Ok;
  static readonly SYSTEM_ERROR: number = Code.SystemError;
  static readonly RUNTIME_INCONSISTENCY: number = Code.RuntimeInconsistency;
  static readonly DATA_INCONSISTENCY: number = Code.DataInconsistency;
  static readonly CONNECTION_LOSS: number = Code.ConnectionLoss;
  static readonly MARSHALLING_ERROR: number = Code.MarshallingError;
  static readonly UNIMPLEMENTED: number = Code.Unimplemented;
  static readonly OPERATION_TIMEOUT: number = Code.OperationTimeout;
  static readonly BAD_ARGUMENTS: number = Code.BadArguments;
  static readonly API_ERROR: number = Code.APIError;
  static readonly NO_NODE: number = Code.NoNode;
  static readonly NO_AUTH: number = Code.NoAuth;
  static readonly BAD_VERSION: number = Code.BadVersion;
  static readonly NO_CHILDREN_FOR_EPHEMERALS: number = Code.NoChildrenForEphemerals;
  static readonly NODE_EXISTS: number = Code.NodeExists;
  static readonly NOT_EMPTY: number = Code.NotEmpty;
  static readonly SESSION_EXPIRED: number = Code.SessionExpired;
  static readonly INVALID_CALLBACK: number = Code.InvalidCallback;
  static readonly INVALID_ACL: number = Code.InvalidACL;
  static readonly AUTH_FAILED: number = Code.AuthFailed;

  static create(code: number, path?: string): Exception {
    return new Exception(code, NAMES.get(code) ?? "UNKNOWN", path);
  }

  constructor(
    readonly code: number,
    override readonly name: string,
    readonly path?: string,
  ) {
    super(`Exception: ${name}[${code}]${path ? `@${path}` : ""}`);
  }

  getCode(): number {
    return this.code;
  }

  getName(): string {
    return this.name;
  }

  getPath(): string | undefined {
    return this.path;
  }

  override toString(): string {
    return this.message;
  }
}

/** Programs compare the message, so it stays without the path, as they know it. */
export function exceptionOf(error: unknown): Exception {
  if (error instanceof Exception) return error;
  const code = error instanceof ZooKeeperError ? error.code : Code.BadArguments;
  return Object.assign(Exception.create(error instanceof ClosedError ? Code.ConnectionLoss : code), { cause: error });
}
