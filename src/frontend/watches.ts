import type { Authority } from "../auth/authority.ts";
import type { Clock } from "../contracts/host.ts";
import { EventType, Permission } from "../protocol/codes.ts";
import { parentPath } from "../protocol/paths.ts";
import type { Acl } from "../protocol/records.ts";
import type { ChangeObserver } from "../tree/apply.ts";
import type { Connection } from "./connection.ts";
import type { Connections } from "./connections.ts";
import { RecursiveWatchIndex, Watcher, WatchIndex } from "./watch-index.ts";
import { WatchReports } from "./watch-reports.ts";

const MAX_PATH_BYTES = 512 * 1024 * 1024;
/** A closed connection's watches go at once, unless there are more than this. Then this many go each turn. */
const REAP_SLICE = 20_000;

export const WATCH_KINDS = ["data", "children", "persistent", "recursive"] as const;
export type WatchKind = (typeof WATCH_KINDS)[number];

/** All watches on this server, and the events that changes cause. ZooKeeper calls this WatchManager. */
export class Watches {
  readonly reports: WatchReports;
  private readonly indexes = {
    data: new WatchIndex(),
    children: new WatchIndex(),
    persistent: new WatchIndex(),
    recursive: new RecursiveWatchIndex(),
  };
  private readonly watchers = new Map<Connection, Watcher>();
  private eventNumber = 0;
  /** Their connections have closed, but they still have watches. */
  private readonly reaping = new Set<Watcher>();

  constructor(
    private readonly maxWatches: number,
    private readonly clock: Clock,
    private readonly authority: Authority,
    private readonly connections: Pick<Connections, "checkBacklog" | "drop">,
  ) {
    const { data, persistent, recursive } = this.indexes;
    // ZooKeeper's reports leave out one-shot watches on children too.
    this.reports = new WatchReports([data, persistent, recursive], this.watchers);
  }

  get count(): number {
    const { data, children, persistent, recursive } = this.indexes;
    return data.count + children.count + persistent.count + recursive.count;
  }

  private get pathBytes(): number {
    const { data, children, persistent, recursive } = this.indexes;
    return data.pathBytes + children.pathBytes + persistent.pathBytes + recursive.pathBytes;
  }

  has(kind: WatchKind, connection: Connection, path: string): boolean {
    const watcher = this.watchers.get(connection);
    return watcher !== undefined && this.indexes[kind].has(watcher, path);
  }

  /** A watch cannot be refused, so at the limit the connection with the most of them is closed. */
  add(kind: WatchKind, connection: Connection, path: string): void {
    if (!connection.isOpen) return;
    const watcher = this.watchers.get(connection) ?? new Watcher(connection);
    if (watcher.count === 0) this.watchers.set(connection, watcher);
    this.indexes[kind].add(watcher, path);
    const { connections, maxWatches } = this;
    if (this.count <= maxWatches && this.pathBytes <= MAX_PATH_BYTES) return;
    const [closed] = this.reaping;
    const greediest = (measure: "count" | "pathBytes"): Connection =>
      [...this.watchers.values()].reduce((one, other) => (other[measure] > one[measure] ? other : one)).connection;
    if (closed) this.reapSlice(closed);
    else if (this.pathBytes > MAX_PATH_BYTES) {
      connections.drop(greediest("pathBytes"), "watched paths take too much memory, and its own take the most");
    } else connections.drop(greediest("count"), `zabra.maxWatches is ${maxWatches}, and it has the most`);
  }

  remove(kind: WatchKind, connection: Connection, path: string): void {
    const watcher = this.watchers.get(connection);
    if (watcher) this.indexes[kind].remove(watcher, path);
  }

  connectionClosed(connection: Connection): void {
    const watcher = this.watchers.get(connection);
    this.watchers.delete(connection);
    if (watcher) this.reap(watcher);
  }

  /** The node's event comes first, then the parent's. A connection gets each once, however many watches match. */
  readonly observer: ChangeObserver = (event, change, _transaction, acl, parentAcl) => {
    const { data, children, persistent, recursive } = this.indexes;
    const { path } = change;
    this.eventNumber++;
    this.fire(data, path, event, path, acl);
    if (event === EventType.deleted) this.fire(children, path, event, path, acl);
    this.fire(persistent, path, event, path, acl);
    if (recursive.count > 0) {
      for (const watched of recursive.lengths.candidatesFor(path)) this.fire(recursive, watched, event, path, acl);
    }
    if (!parentAcl) return;
    const parent = parentPath(path);
    this.eventNumber++;
    this.fire(children, parent, EventType.childrenChanged, parent, parentAcl);
    this.fire(persistent, parent, EventType.childrenChanged, parent, parentAcl);
  };

  private fire(index: WatchIndex, watched: string, event: number, path: string, acl: readonly Acl[]): void {
    const watchers = index.count > 0 && index.watchersOf(watched);
    if (!watchers) return;
    const isOneShot = index === this.indexes.data || index === this.indexes.children;
    for (const watcher of watchers) {
      const { connection } = watcher;
      if (isOneShot) index.remove(watcher, watched);
      if (!watcher.takeEvent(this.eventNumber) || !this.connections.checkBacklog(connection)) continue;
      if (this.authority.permits(acl, Permission.read, connection.login.identities))
        connection.output.event(event, path);
    }
  }

  private reap(watcher: Watcher): void {
    this.reapSlice(watcher);
    if (watcher.count === 0) return;
    this.reaping.add(watcher);
    this.clock.defer(() => this.reap(watcher));
  }

  private reapSlice(watcher: Watcher): void {
    let allowance = REAP_SLICE;
    for (const index of Object.values(this.indexes)) {
      for (const path of index.byWatcher.get(watcher) ?? []) {
        if (allowance-- === 0) return;
        index.remove(watcher, path);
      }
    }
    this.reaping.delete(watcher);
  }
}
