/** Keeps a copy of a subtree in step with the servers. */
import { following } from "../client/abort.ts";
import {
  AbortError,
  HistoryLostError,
  ignore,
  NoAuthError,
  NoNodeError,
  UnimplementedError,
} from "../client/errors.ts";
import type { Client, NodeData, WatchEvent } from "../client/index.ts";
import { Extension } from "../protocol/extensions.ts";
import { FRESH } from "./nodes.ts";
import { Condition, type SyncRequests } from "./sync-requests.ts";

export interface CachedNode {
  readonly data: Buffer;
  readonly version: number;
}

type Entry = [string, CachedNode | undefined];

export interface Mirror {
  readonly nodes: ReadonlyMap<string, CachedNode>;
  readonly signal: AbortSignal;
  readonly syncs: SyncRequests;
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
  const run = following(mirror.signal);
  const { signal } = run;
  const progress: FeedProgress = { zxid: 0n, sessionId: 0n, condition: new Condition() };
  let snapshot: Map<string, CachedNode> | undefined = new Map();
  const transaction: Entry[] = [];
  const serveSyncs = async (): Promise<never> => {
    for (;;) {
      await mirror.syncs.next(signal);
      await mirror.syncs.serve(() => catchUp(zk, root, progress, signal));
    }
  };
  try {
    for await (const change of zk.changes(root, { ...FRESH, snapshot: true, signal })) {
      const { type, path, data, version } = change;
      // A node has come into view, and perhaps a subtree with it.
      if (type === "aclChanged" && !mirror.nodes.has(path)) return;
      if (snapshot && data) snapshot.set(path, { data, version });
      else if (data || type === "deleted") transaction.push([path, data && { data, version }]);
      if (!change.last) continue;
      if (snapshot) replaceAll(mirror, snapshot);
      else mirror.apply(transaction.splice(0));
      progress.zxid = change.zxid;
      progress.sessionId = zk.sessionId;
      progress.condition.changed();
      if (snapshot) serveSyncs().catch((error) => run.abort(error));
      snapshot = undefined;
    }
  } catch (error) {
    throw error instanceof AbortError ? signal.reason : error;
  } finally {
    run.abort();
  }
}

/** The zxid up to which the copy holds every change. */
interface FeedProgress {
  zxid: bigint;
  /** The session in which the feed last reported. */
  sessionId: bigint;
  readonly condition: Condition;
}

/** A quiet feed says only every few seconds that nothing has changed, so a second one asks which change to wait for. */
async function catchUp(zk: Client, root: string, progress: FeedProgress, signal: AbortSignal): Promise<void> {
  await zk.retry(() => zk.sync("/", { signal }), { signal });
  const now = zk.lastZxid;
  // A new session may have found another history with the same zxids, so the copy is loaded afresh.
  if (progress.sessionId !== zk.sessionId) throw new HistoryLostError(root, now, "the session has changed");
  let awaited = progress.zxid;
  if (awaited >= now) return;
  for await (const { type, zxid } of zk.changes(root, { after: awaited, progressInterval: 1, signal })) {
    if (type !== "progress") awaited = zxid;
    if (zxid >= now) break;
  }
  await progress.condition.until(() => progress.zxid >= awaited, signal);
}

/** Reads each node that a recursive watch names, and everything when the watch may have missed something. */
async function followWatch(zk: Client, root: string, mirror: Mirror): Promise<void> {
  const { signal, syncs } = mirror;
  const stale = new Set<string>();
  let isAllStale = true;
  const staleness = new Condition();
  const listener = ({ type, path }: WatchEvent): void => {
    if (type === "missed") isAllStale = true;
    else stale.add(path);
    staleness.changed();
  };
  const read = async (path: string): Promise<Entry> => {
    const node = await zk.getData(path, { signal }).catch(ignore(NoNodeError, NoAuthError));
    return [path, node && cachedNodeOf(node)];
  };
  await zk.retry(() => zk.addWatch(root, listener, { recursive: true, signal }), { signal });
  const refresh = async (): Promise<void> => {
    // The events of all earlier writes come ahead of this reply.
    if (syncs.arePending)
      await zk.retry(() => zk.exists(root, { ...FRESH, signal }), { signal }).catch(ignore(NoAuthError));
    const reload = (): Promise<Map<string, CachedNode>> => {
      isAllStale = false;
      stale.clear();
      return readAll(zk, root, signal);
    };
    if (isAllStale) return replaceAll(mirror, await zk.retry(reload, { signal }));
    const paths = [...stale];
    for (let start = 0; start < paths.length; start += READS_IN_FLIGHT) {
      const batch = paths.slice(start, start + READS_IN_FLIGHT);
      for (const path of batch) stale.delete(path);
      mirror.apply(await zk.retry(() => Promise.all(batch.map(read)), { signal }));
    }
  };
  for (;;) {
    await syncs.serve(refresh);
    const idle = following(signal);
    const isStale = (): boolean => isAllStale || stale.size > 0;
    await Promise.race([staleness.until(isStale, idle.signal), syncs.next(idle.signal)]).finally(() => idle.abort());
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
