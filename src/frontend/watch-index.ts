import type { Connection } from "./connection.ts";
import { PathLengths } from "./path-lengths.ts";

/** V8 hashes longer strings by their length alone, so each one more slows the search for all of its length. */
const LONGEST_HASHED = 16_383;
const UNHASHED_BYTES = 1024 * 1024;

const costOf = ({ length }: string): number => (length > LONGEST_HASHED ? Math.max(length, UNHASHED_BYTES) : length);

/** A connection that has watches. */
export class Watcher {
  count = 0;
  pathBytes = 0;
  private lastEvent = 0;

  constructor(readonly connection: Connection) {}

  tally(count: number, pathBytes: number): void {
    this.count += count;
    this.pathBytes += pathBytes;
  }

  /** Returns false if it has had that event, through another of its watches. */
  takeEvent(eventNumber: number): boolean {
    const isNew = eventNumber !== this.lastEvent;
    this.lastEvent = eventNumber;
    return isNew;
  }
}

/** The watches of one kind, by path and by watcher. Paths are byte strings. */
export class WatchIndex {
  count = 0;
  pathBytes = 0;
  /** Most paths have one watcher, which a Set would make several times as costly. */
  readonly byPath = new Map<string, Watcher | Set<Watcher>>();
  readonly byWatcher = new Map<Watcher, Set<string>>();

  has(watcher: Watcher, path: string): boolean {
    return this.byWatcher.get(watcher)?.has(path) ?? false;
  }

  watchersOf(path: string): Iterable<Watcher> | undefined {
    const watchers = this.byPath.get(path);
    return watchers === undefined || watchers instanceof Set ? watchers : [watchers];
  }

  add(watcher: Watcher, path: string): void {
    const paths = this.byWatcher.get(watcher) ?? new Set();
    if (paths.has(path)) return;
    if (paths.add(path).size === 1) this.byWatcher.set(watcher, paths);
    const watchers = this.byPath.get(path);
    if (watchers instanceof Set) watchers.add(watcher);
    else this.byPath.set(path, watchers ? new Set([watchers, watcher]) : watcher);
    this.tally(watcher, path, 1);
  }

  remove(watcher: Watcher, path: string): boolean {
    const paths = this.byWatcher.get(watcher);
    if (!paths?.delete(path)) return false;
    if (paths.size === 0) this.byWatcher.delete(watcher);
    const watchers = this.byPath.get(path);
    if (watchers instanceof Set) watchers.delete(watcher);
    if (!(watchers instanceof Set) || watchers.size === 0) this.byPath.delete(path);
    this.tally(watcher, path, -1);
    return true;
  }

  protected tally(watcher: Watcher, path: string, step: number): void {
    const bytes = step * costOf(path);
    this.count += step;
    this.pathBytes += bytes;
    watcher.tally(step, bytes);
  }
}

export class RecursiveWatchIndex extends WatchIndex {
  readonly lengths = new PathLengths();

  protected override tally(watcher: Watcher, path: string, step: number): void {
    super.tally(watcher, path, step);
    this.lengths.tally(path, step);
  }
}
