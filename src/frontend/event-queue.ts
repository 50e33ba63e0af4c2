import type { Acl } from "../protocol/records.ts";
import type { WatchedPath, Watcher } from "./watch-table.ts";

/** An event takes about this much heap besides its path, and each watcher that waits for a run takes a pointer. */
const EVENT_BYTES = 120;
const POINTER_BYTES = 8;
/** A watcher takes its events about this many at a time, so a slice can end within those of one large change. */
const PORTION = 500;

export interface WatchEvent {
  /** Events are numbered in the order in which each connection must get them. */
  readonly number: number;
  readonly type: number;
  readonly path: string;
  readonly acl: readonly Acl[];
  /** These are the two halves of its zxid. */
  readonly epoch: number;
  readonly counter: number;
}

export function heapBytesOf({ path }: WatchEvent): number {
  return EVENT_BYTES + path.length;
}

/** Events that all watchers of one path are due. */
export interface Run {
  readonly watched: WatchedPath;
  readonly events: WatchEvent[];
  /** So many watchers have yet to take it. */
  waiting: number;
  bytes: number;
}

/**
 * The events that are yet to be written to their connections. An event is stored once however many watch for it, so
 * applying a change takes little time and memory, and the fan-out can follow in slices.
 */
export class EventQueue {
  heapBytes = 0;
  /** The watchers come in the order in which they began to wait. */
  private readonly due = new Map<Watcher, Run[]>();
  /** A run can grow only while all of the path's watchers are waiting for it. */
  private readonly growing = new Map<WatchedPath, Run>();

  get isEmpty(): boolean {
    return this.due.size === 0;
  }

  /** It yields those that begin to wait meanwhile too. */
  get watchers(): Iterable<Watcher> {
    return this.due.keys();
  }

  post(watched: WatchedPath, event: WatchEvent): void {
    const run = this.growing.get(watched) ?? this.beginRun(watched);
    const bytes = heapBytesOf(event);
    run.events.push(event);
    run.bytes += bytes;
    this.heapBytes += bytes;
    if (run.events.length === PORTION) this.endRun(watched);
  }

  /** Later events begin another run, as they must for a new watcher of the path. */
  endRun(watched: WatchedPath): void {
    if (this.growing.size > 0) this.growing.delete(watched);
  }

  bytesDue(watcher: Watcher): number {
    return this.due.get(watcher)?.reduce((sum, run) => sum + run.bytes, 0) ?? 0;
  }

  has(watcher: Watcher): boolean {
    return this.due.has(watcher);
  }

  /** Takes the watcher's next portion. It keeps its place while it is due more. */
  take(watcher: Watcher): readonly Run[] {
    const due = this.due.get(watcher) ?? [];
    const runs = due.splice(0, countPortion(due));
    if (due.length === 0) this.due.delete(watcher);
    for (const run of runs) {
      if (this.growing.get(run.watched) === run) this.growing.delete(run.watched);
      if (--run.waiting === 0) this.heapBytes -= run.bytes;
    }
    this.heapBytes -= runs.length * POINTER_BYTES;
    return runs;
  }

  private beginRun(watched: WatchedPath): Run {
    const run = { watched, events: [], waiting: 0, bytes: 0 };
    for (const watcher of watched.watchers) {
      if (!this.due.get(watcher)?.push(run)) this.due.set(watcher, [run]);
      run.waiting++;
    }
    this.heapBytes += run.waiting * POINTER_BYTES;
    if (!watched.isOneShot) this.growing.set(watched, run);
    return run;
  }
}

/** Runs come in the order of their first events. A portion must not end between two whose events interleave. */
function countPortion(runs: readonly Run[]): number {
  let [count, size, last] = [0, 0, 0];
  for (const { events } of runs) {
    if (size >= PORTION && events[0].number > last) break;
    count++;
    size += events.length;
    last = Math.max(last, events[events.length - 1].number);
  }
  return count;
}

/** Returns the events of these runs in order, each once. */
export function eventsOf(runs: readonly Run[]): readonly WatchEvent[] {
  if (runs.length === 1) return runs[0].events;
  const events = runs.flatMap((run) => run.events).sort((a, b) => a.number - b.number);
  return events.filter((event, index) => event !== events[index - 1]);
}
