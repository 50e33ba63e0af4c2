import type { Authority } from "../auth/authority.ts";
import { TurnBudget } from "../base/turn-budget.ts";
import { TurnTask } from "../base/turn-task.ts";
import type { Clock } from "../contracts/host.ts";
import type { Meter } from "../contracts/meter.ts";
import { Permission } from "../protocol/codes.ts";
import type { ChangeObserver } from "../tree/apply.ts";
import type { Connection } from "./connection.ts";
import type { Connections } from "./connections.ts";
import { EventQueue, eventsOf } from "./event-queue.ts";
import type { Activity } from "./extensions/control/activity.ts";
import { WatchMatcher } from "./watch-matcher.ts";
import { WatchReports } from "./watch-reports.ts";
import { type Watch, Watcher, type WatchKind, WatchTable } from "./watch-table.ts";

/** Changes and events that wait take at most this much heap. It is some 200,000, which one watcher takes in a short turn. */
const MAX_QUEUED_BYTES = 32 * 1024 * 1024;
/** The writes that have waited for a large change need a few more turns, so its events begin with short slices. */
const FIRST_SLICE_MS = 1;
/** The watches of closed connections are removed this many at a time. */
const REAP_SLICE = 2000;

export interface WatchSettings {
  readonly maxWatches: number;
  readonly limits: { readonly watchBytes: number };
}

export interface WatchParts {
  readonly settings: WatchSettings;
  readonly clock: Clock;
  readonly meter?: Meter;
  readonly pulse: () => void;
  readonly authority: Authority;
  readonly activity: Pick<Activity, "wantsNext" | "notified">;
  readonly connections: Pick<Connections, "checkBacklog" | "drop">;
}

/**
 * All watches on this server, and the events that changes cause. ZooKeeper calls this WatchManager. Events are written
 * out in slices, so whoever answers a connection calls `catchUp` first.
 */
export class Watches {
  readonly reports: WatchReports;
  private readonly table = new WatchTable();
  private readonly queue = new EventQueue();
  private readonly matcher: WatchMatcher;
  private readonly watchers = new Map<Connection, Watcher>();
  /** Their connections have closed, but they still have watches. */
  private readonly reaping = new Set<Watcher>();
  private readonly budget: TurnBudget;
  private readonly nextSlice: TurnTask;
  private readonly maxQueuedBytes: number;
  private watcherNumber = 0;

  constructor(private readonly parts: WatchParts) {
    this.reports = new WatchReports(this.table, this.watchers);
    this.matcher = new WatchMatcher(this.table, this.queue, parts.meter);
    this.budget = new TurnBudget(parts.clock, FIRST_SLICE_MS);
    this.nextSlice = new TurnTask(parts.clock, () => this.work());
    this.maxQueuedBytes = Math.min(MAX_QUEUED_BYTES, parts.settings.limits.watchBytes / 4);
  }

  get count(): number {
    return this.table.count;
  }

  get heapBytes(): number {
    return this.table.heapBytes;
  }

  countOf(connection: Connection): number {
    return this.watchers.get(connection)?.count ?? 0;
  }

  has(kind: WatchKind, connection: Connection, path: string): boolean {
    return this.find(kind, connection, path) !== undefined;
  }

  /** A watch cannot be refused, so at a limit the connection with the most of them is closed. */
  add(kind: WatchKind, connection: Connection, path: string): void {
    this.matchAll();
    if (!connection.isOpen) return;
    const watcher = this.watchers.get(connection) ?? new Watcher(connection, this.watcherNumber++);
    if (watcher.count === 0) this.watchers.set(connection, watcher);
    const watched = this.table.add(kind, watcher, path);
    if (!watched) return;
    this.queue.endRun(watched);
    const { maxWatches, limits } = this.parts.settings;
    if (this.count > maxWatches) this.makeRoom("count", `zabra.maxWatches is ${maxWatches}, and it has the most`);
    else if (this.table.heapBytes > limits.watchBytes) {
      this.makeRoom("bytes", `watches may take ${limits.watchBytes} bytes of memory, and its own take the most`);
    }
  }

  remove(kind: WatchKind, connection: Connection, path: string): void {
    const watch = this.find(kind, connection, path);
    if (watch) this.table.remove(watch);
  }

  connectionClosed(connection: Connection): void {
    const watcher = this.watchers.get(connection);
    if (!watcher) return;
    this.watchers.delete(connection);
    this.reaping.add(watcher);
    this.nextSlice.request();
  }

  /** What `catchUp` would write, in the bytes that a read's cost is counted in. The matching is done once for all. */
  catchUpCost(connection: Connection): number {
    const watcher = this.behind(connection);
    return watcher ? this.queue.bytesDue(watcher) : 0;
  }

  /** Writes the events that the connection is due, which must precede any reply that could show their changes. */
  catchUp(connection: Connection): void {
    const watcher = this.behind(connection);
    if (!watcher) return;
    this.matchAll();
    this.deliverAll(watcher);
  }

  /** Does one turn's share of delivering and tidying. */
  work(): void {
    while (this.matcher.isBehind) {
      if (this.mustPause()) return;
      this.matchNext();
    }
    for (const watcher of this.queue.watchers) {
      while (this.queue.has(watcher)) {
        if (this.mustPause()) return;
        this.deliverPortion(watcher);
      }
    }
    while (this.reaping.size > 0 && !this.mustPause()) this.reapSlice();
  }

  readonly observer: ChangeObserver = (type, change, transaction, acl, parentAcl) => {
    this.matcher.note(type, change.path, transaction, acl, parentAcl);
    if (this.isOverfull) this.matchAll();
  };

  private get isOverfull(): boolean {
    return this.matcher.heapBytes + this.queue.heapBytes > this.maxQueuedBytes;
  }

  /** Returns its watcher, if that may be due an event. */
  private behind(connection: Connection): Watcher | undefined {
    return this.matcher.isBehind || !this.queue.isEmpty ? this.watchers.get(connection) : undefined;
  }

  private matchAll(): void {
    while (this.matcher.isBehind) this.matchNext();
  }

  private matchNext(): void {
    this.parts.pulse();
    this.matcher.matchNext();
    // Changes come faster than their events leave, so all else has to wait.
    if (this.isOverfull) for (const watcher of this.queue.watchers) this.deliverAll(watcher);
  }

  private deliverAll(watcher: Watcher): void {
    while (this.queue.has(watcher)) this.deliverPortion(watcher);
  }

  private deliverPortion(watcher: Watcher): void {
    const { activity, authority, connections, pulse } = this.parts;
    const { connection } = watcher;
    const runs = this.queue.take(watcher);
    for (const { watched } of runs) {
      const spent = watched.isOneShot && watched.watchOf(watcher);
      if (spent) this.table.remove(spent);
    }
    for (const event of eventsOf(runs)) {
      pulse();
      if (!connections.checkBacklog(connection)) return;
      const { type, path, acl, epoch, counter } = event;
      if (!authority.permits(acl, Permission.read, connection.login.identities)) continue;
      connection.output.event(type, path, epoch, counter);
      if (activity.wantsNext()) activity.notified(connection, path);
    }
  }

  private mustPause(): boolean {
    if (!this.budget.isSpent) return false;
    this.nextSlice.request();
    return true;
  }

  private find(kind: WatchKind, connection: Connection, path: string): Watch | undefined {
    const watcher = this.watchers.get(connection);
    return watcher && this.table.find(kind, path)?.watchOf(watcher);
  }

  private makeRoom(measure: "count" | "bytes", reason: string): void {
    if (this.reaping.size === 0) {
      const greediest = [...this.watchers.values()].reduce((one, other) =>
        other[measure] > one[measure] ? other : one,
      );
      this.parts.connections.drop(greediest.connection, reason);
    }
    this.reapSlice();
  }

  private reapSlice(): void {
    let allowance = REAP_SLICE;
    for (const watcher of this.reaping) {
      for (; watcher.first && allowance > 0; allowance--) this.table.remove(watcher.first);
      if (watcher.first) return;
      this.reaping.delete(watcher);
    }
  }
}
