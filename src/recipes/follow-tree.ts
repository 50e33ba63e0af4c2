/** Keeps a copy of a subtree in step with the servers. */
import { orAbort } from "../client/abort.ts";
import { HistoryLostError, ignore, NoAuthError, NoNodeError, UnimplementedError } from "../client/errors.ts";
import type { Client, NodeData, WatchEvent } from "../client/index.ts";
import { Extension } from "../protocol/extensions.ts";
import { FRESH } from "./nodes.ts";

export interface CachedNode {
  readonly data: Buffer;
  readonly version: number;
}

type Entry = [string, CachedNode | undefined];

export interface Mirror {
  readonly nodes: ReadonlyMap<string, CachedNode>;
  readonly signal: AbortSignal;
  /** Makes the changes visible at one moment. */
  apply(changes: Iterable<Entry>): void;
}

const READS_IN_FLIGHT = 100;

export function cachedNodeOf({ data, stat }: NodeData): CachedNode {
  return { data, version: stat.version };
}

function replaceAll(mirror: Mirror, nodes: ReadonlyMap<string, CachedNode>): void {
  const gone = [...mirror.nodes.keys()].filter((path) => !nodes.has(path)).reverse();
  mirror.apply([...gone.map((path): Entry => [path, undefined]), ...nodes]);
}

/** It ends only by throwing. */
export async function followTree(zk: Client, root: string, mirror: Mirror): Promise<void> {
  while (zk.extensions.includes(Extension.changes)) {
    await followFeed(zk, root, mirror).catch(ignore(HistoryLostError, UnimplementedError));
    mirror.signal.throwIfAborted();
  }
  await followWatch(zk, root, mirror);
}

/** The copy passes through the subtree's real states, a transaction at a time. It returns when it must load afresh. */
async function followFeed(zk: Client, root: string, mirror: Mirror): Promise<void> {
  let snapshot: Map<string, CachedNode> | undefined = new Map();
  const transaction: Entry[] = [];
  for await (const change of zk.changes(root, { ...FRESH, snapshot: true, signal: mirror.signal })) {
    const { type, path, data, version } = change;
    // A node has come into view, and perhaps a subtree with it.
    if (type === "aclChanged" && !mirror.nodes.has(path)) return;
    if (snapshot && data) snapshot.set(path, { data, version });
    else if (data || type === "deleted") transaction.push([path, data && { data, version }]);
    if (!change.last) continue;
    if (snapshot) replaceAll(mirror, snapshot);
    else mirror.apply(transaction.splice(0));
    snapshot = undefined;
  }
}

/** Reads each node that a recursive watch names, and everything when the watch may have missed something. */
async function followWatch(zk: Client, root: string, mirror: Mirror): Promise<void> {
  const { signal } = mirror;
  const stale = new Set<string>();
  let isAllStale = true;
  let wake = (): void => {};
  const listener = ({ type, path }: WatchEvent): void => {
    if (type === "missed") isAllStale = true;
    else stale.add(path);
    wake();
  };
  const read = async (path: string): Promise<Entry> => {
    const node = await zk.getData(path, { signal }).catch(ignore(NoNodeError, NoAuthError));
    return [path, node && cachedNodeOf(node)];
  };
  await zk.retry(() => zk.addWatch(root, listener, { recursive: true, signal }), { signal });
  for (;;) {
    if (isAllStale) {
      const nodes = await zk.retry(
        () => {
          isAllStale = false;
          stale.clear();
          return readAll(zk, root, signal);
        },
        { signal },
      );
      replaceAll(mirror, nodes);
    } else if (stale.size > 0) {
      const paths: string[] = [];
      for (const path of stale) if (stale.delete(path) && paths.push(path) === READS_IN_FLIGHT) break;
      mirror.apply(await zk.retry(() => Promise.all(paths.map(read)), { signal }));
    } else {
      await orAbort(new Promise<void>((resolve) => (wake = resolve)), signal);
    }
  }
}

async function readAll(zk: Client, root: string, signal: AbortSignal): Promise<Map<string, CachedNode>> {
  const nodes = new Map<string, CachedNode>();
  if (!(await zk.exists(root, { ...FRESH, signal }))) return nodes;
  try {
    for await (const node of zk.walk(root, { signal, consistency: "local", onDenied() {} })) {
      nodes.set(node.path, cachedNodeOf(node));
    }
  } catch (error) {
    ignore(NoNodeError)(error);
  }
  return nodes;
}
