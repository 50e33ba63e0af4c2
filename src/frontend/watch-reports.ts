import { bounded, type Groups, mapped } from "../base/iterables.ts";
import { fromByteString } from "../protocol/paths.ts";
import type { Connection } from "./connection.ts";
import type { Watcher, WatchKind, WatchTable } from "./watch-table.ts";

/** ZooKeeper's reports leave out one-shot watches on children too. */
const REPORTED: readonly WatchKind[] = ["data", "persistent", "recursive"];

const hasReported = ({ count, childWatches }: Watcher): boolean => count > childWatches;

/** What `wchs`, `wchc` and `wchp` tell. */
export class WatchReports {
  constructor(
    private readonly table: WatchTable,
    private readonly watchers: ReadonlyMap<Connection, Watcher>,
  ) {}

  summary(): { connections: number; paths: number; watches: number } {
    const { table } = this;
    return {
      connections: [...this.watchers.values()].filter(hasReported).length,
      paths: REPORTED.reduce((sum, kind) => sum + table.pathCount(kind), 0),
      watches: table.count - table.childWatches,
    };
  }

  *bySession(): Groups<bigint, string> {
    for (const [{ session }, watcher] of bounded(this.watchers)) {
      if (hasReported(watcher)) yield [session, this.pathsOf(watcher)];
    }
  }

  *byPath(): Groups<string, bigint> {
    const { table } = this;
    for (const kind of REPORTED) {
      for (const shard of table.shardsOf(kind)) {
        for (const [, { path }] of bounded(shard)) {
          const entries = REPORTED.flatMap((other) => table.find(other, path) ?? []);
          if (entries[0]?.kind !== kind) continue;
          const watchers = new Set(entries.flatMap((entry) => [...entry.watchers]));
          yield [fromByteString(path), mapped(watchers, ({ connection }) => connection.session)];
        }
      }
    }
  }

  private *pathsOf(watcher: Watcher): Generator<string> {
    for (let watch = watcher.first; watch; watch = watch.next) {
      const { kind, path } = watch.watched;
      const firstKind = REPORTED.find((other) => this.table.find(other, path)?.watchOf(watcher));
      if (kind === firstKind) yield fromByteString(path);
    }
  }
}
