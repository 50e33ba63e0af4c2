/** Zabra's additions to the client protocol. docs/extensions.md gives the wire format. */

/**
 * getData on this path lists a server's extensions. It breaks the path rules, so no node can have it: Apache ZooKeeper
 * answers NoNode, and nobody can plant a false list there. A watch on it fires when the server is about to stop.
 */
export const DISCOVERY_PATH = "/zookeeper/./extensions";

export const Extension = {
  changes: "changes",
  control: "control",
  deleteRecursive: "deleteRecursive",
  keeperReads: "keeperReads",
  keeperWrites: "keeperWrites",
  listChildren: "listChildren",
  quorumSync: "quorumSync",
} as const;

/** The first three are the numbers of the watch events. */
export const ChangeType = { created: 1, deleted: 2, dataChanged: 3, aclChanged: 5 } as const;

/** In place of a zxid, it asks the feed where it stands. */
export const FROM_NOW = -1n;
/** In place of an epoch's id, where one side does not know it. */
export const UNKNOWN_EPOCH = 0n;
export const MAX_FEED_WAIT_MS = 60_000;

/** Starts a listing, and marks its last page. */
export const NO_CURSOR = 0;
