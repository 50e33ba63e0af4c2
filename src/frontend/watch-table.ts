import { keyOf } from "../base/text-key.ts";
import type { Connection } from "./connection.ts";
import { PathLengths } from "./path-lengths.ts";
import { WatchCrowd } from "./watch-crowd.ts";

/** A watch takes about this much heap, and so does a watched path besides its text. */
const WATCH_BYTES = 100;
const PATH_BYTES = 120;
/** A Map of millions stops the loop while it grows, so the paths are spread over this many. */
const SHARDS = 64;

export const WATCH_KINDS = ["data", "children", "persistent", "recursive"] as const;
export type WatchKind = (typeof WATCH_KINDS)[number];

/** A connection that has watches. They form a list, which costs less than a Set and never has to grow in one step. */
export class Watcher {
  count = 0;
  /** ZooKeeper's reports leave out these, the one-shot watches on children. */
  childWatches = 0;
  /** What its watches would take if it shared no path. */
  bytes = 0;
  first: Watch | undefined = undefined;

  constructor(
    readonly connection: Connection,
    readonly number: number,
  ) {}
}

export class Watch {
  previous: Watch | undefined = undefined;
  next: Watch | undefined = undefined;

  constructor(
    readonly watcher: Watcher,
    readonly watched: WatchedPath,
  ) {}
}

/** The watches of one kind on one path, which is a byte string. */
export class WatchedPath {
  /** Most paths have one watcher, which a crowd would make several times as costly. */
  watches: Watch | WatchCrowd<Watcher, Watch> | undefined = undefined;

  constructor(
    readonly kind: WatchKind,
    readonly path: string,
  ) {}

  get isOneShot(): boolean {
    return this.kind === "data" || this.kind === "children";
  }

  get watcherCount(): number {
    return this.watches instanceof WatchCrowd ? this.watches.size : Number(this.watches !== undefined);
  }

  get watchers(): Iterable<Watcher> {
    const { watches } = this;
    return watches instanceof WatchCrowd ? watches.watchers : watches ? [watches.watcher] : [];
  }

  watchOf(watcher: Watcher): Watch | undefined {
    const { watches } = this;
    return watches instanceof WatchCrowd ? watches.get(watcher) : watches?.watcher === watcher ? watches : undefined;
  }
}

class PathIndex {
  size = 0;
  readonly shards: (Map<string, WatchedPath> | undefined)[] = [];
}

/** All watches, by path and by watcher. Only this class changes the objects above. */
export class WatchTable {
  count = 0;
  childWatches = 0;
  heapBytes = 0;
  readonly recursiveLengths = new PathLengths();
  private readonly indexes: Record<WatchKind, PathIndex> = {
    data: new PathIndex(),
    children: new PathIndex(),
    persistent: new PathIndex(),
    recursive: new PathIndex(),
  };

  pathCount(kind: WatchKind): number {
    return this.indexes[kind].size;
  }

  shardsOf(kind: WatchKind): readonly (ReadonlyMap<string, WatchedPath> | undefined)[] {
    return this.indexes[kind].shards;
  }

  find(kind: WatchKind, path: string): WatchedPath | undefined {
    const { size, shards } = this.indexes[kind];
    return size > 0 ? shards[shardOf(path)]?.get(keyOf(path)) : undefined;
  }

  /** Returns the path's entry if the watch is new. */
  add(kind: WatchKind, watcher: Watcher, path: string): WatchedPath | undefined {
    const watched = this.find(kind, path) ?? this.list(new WatchedPath(kind, path));
    if (watched.watchOf(watcher)) return undefined;
    const watch = new Watch(watcher, watched);
    const { watches } = watched;
    if (watches instanceof WatchCrowd) watches.add(watcher, watch);
    else if (!watches) watched.watches = watch;
    else watched.watches = new WatchCrowd<Watcher, Watch>().add(watches.watcher, watches).add(watcher, watch);
    watch.next = watcher.first;
    if (watcher.first) watcher.first.previous = watch;
    watcher.first = watch;
    this.tally(watch, 1);
    return watched;
  }

  /** The watch keeps its `next`, so that a report which stands on it can go on. */
  remove(watch: Watch): void {
    const { watcher, watched, previous, next } = watch;
    if (previous) previous.next = next;
    else watcher.first = next;
    if (next) next.previous = previous;
    this.tally(watch, -1);
    if (watched.watches instanceof WatchCrowd && watched.watches.size > 1) {
      watched.watches.delete(watcher);
      return;
    }
    watched.watches = undefined;
    this.heapBytes -= PATH_BYTES + watched.path.length;
    if (this.find(watched.kind, watched.path) === watched) this.unlist(watched);
  }

  /** No later change finds these watches. Each is removed when its event is delivered. */
  unlist({ kind, path }: WatchedPath): void {
    const index = this.indexes[kind];
    index.shards[shardOf(path)]?.delete(keyOf(path));
    index.size--;
    if (kind === "recursive") this.recursiveLengths.tally(path, -1);
  }

  private list(watched: WatchedPath): WatchedPath {
    const { kind, path } = watched;
    const index = this.indexes[kind];
    const shard = shardOf(path);
    index.shards[shard] ??= new Map();
    index.shards[shard].set(keyOf(path), watched);
    index.size++;
    this.heapBytes += PATH_BYTES + path.length;
    if (kind === "recursive") this.recursiveLengths.tally(path, 1);
    return watched;
  }

  private tally({ watcher, watched }: Watch, step: number): void {
    const childStep = watched.kind === "children" ? step : 0;
    this.count += step;
    this.childWatches += childStep;
    this.heapBytes += step * WATCH_BYTES;
    watcher.count += step;
    watcher.childWatches += childStep;
    watcher.bytes += step * (WATCH_BYTES + PATH_BYTES + watched.path.length);
  }
}

/** Paths that are watched together tend to differ near their ends. A bad spread costs only time. */
function shardOf(path: string): number {
  let hash = path.length;
  for (let at = Math.max(0, path.length - 24); at < path.length; at++) hash = (hash * 31 + path.charCodeAt(at)) | 0;
  return hash & (SHARDS - 1);
}
