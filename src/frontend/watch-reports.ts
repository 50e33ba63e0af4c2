import { bounded, type Groups, mapped } from "../base/iterables.ts";
import { fromByteString } from "../protocol/paths.ts";
import type { Connection } from "./connection.ts";
import type { Watcher, WatchIndex } from "./watch-index.ts";

/** What `wchs`, `wchc` and `wchp` tell. */
export class WatchReports {
  constructor(
    private readonly indexes: readonly WatchIndex[],
    private readonly watchers: ReadonlyMap<Connection, Watcher>,
  ) {}

  summary(): { connections: number; paths: number; watches: number } {
    const { indexes } = this;
    return {
      connections: new Set(indexes.flatMap(({ byWatcher }) => [...byWatcher.keys()])).size,
      paths: indexes.reduce((sum, { byPath }) => sum + byPath.size, 0),
      watches: indexes.reduce((sum, { count }) => sum + count, 0),
    };
  }

  *bySession(): Groups<bigint, string> {
    for (const [{ session }, watcher] of bounded(this.watchers)) {
      if (this.indexes.some(({ byWatcher }) => byWatcher.has(watcher))) yield [session, this.pathsOf(watcher)];
    }
  }

  *byPath(): Groups<string, bigint> {
    const { indexes } = this;
    for (const index of indexes) {
      for (const [path] of bounded(index.byPath)) {
        if (indexes.find(({ byPath }) => byPath.has(path)) !== index) continue;
        const watchers = new Set(indexes.flatMap((other) => [...(other.watchersOf(path) ?? [])]));
        yield [fromByteString(path), mapped(watchers, ({ connection }) => connection.session)];
      }
    }
  }

  private *pathsOf(watcher: Watcher): Generator<string> {
    for (const index of this.indexes) {
      for (const path of bounded(index.byWatcher.get(watcher))) {
        if (this.indexes.find((other) => other.has(watcher, path)) === index) yield fromByteString(path);
      }
    }
  }
}
