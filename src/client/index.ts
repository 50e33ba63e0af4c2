export type { SaslOptions } from "../auth/sasl-client.ts";
export { Permission } from "../protocol/codes.ts";
export type { Acl, Identity, Stat } from "../protocol/records.ts";
export { ACL } from "./acl.ts";
export type { ChangeFeed } from "./changes.ts";
export { type Client, type CreateOptions, connect } from "./client.ts";
export type { Counters, RequestTrace, StateChange } from "./diagnostics.ts";
export {
  AbortError,
  AuthFailedError,
  AuthRequiredError,
  BadArgumentsError,
  BadValueError,
  BadVersionError,
  ClosedError,
  ConnectError,
  ConnectionLossError,
  HistoryLostError,
  InvalidACLError,
  NoAuthError,
  NoChildrenForEphemeralsError,
  NodeExistsError,
  NoNodeError,
  NotEmptyError,
  NotReadOnlyError,
  NoWatcherError,
  QuotaExceededError,
  RequestTooLargeError,
  SessionExpiredError,
  UnimplementedError,
  ZooKeeperError,
} from "./errors.ts";
export type { Change } from "./feed-source.ts";
export type { Child } from "./listing.ts";
export type { Operation, ReadOperation } from "./multi.ts";
export type { CallOptions, ClientLog, ConnectOptions, ReadOptions, SessionTicket, State, Value } from "./options.ts";
export type { NodeData } from "./requests.ts";
export type { Znode } from "./subtree.ts";
export { type NodeJSON, type NodeText, type StatJSON, statToJSON } from "./values.ts";
export type { WatchEvent, WatchType } from "./watch-table.ts";
export type { Watch, WatchStream } from "./watches.ts";
