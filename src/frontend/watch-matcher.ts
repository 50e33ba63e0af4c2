import { Queue } from "../base/queue.ts";
import type { Meter, SummaryName } from "../contracts/meter.ts";
import { EventType } from "../protocol/codes.ts";
import { parentPath } from "../protocol/paths.ts";
import type { Acl } from "../protocol/records.ts";
import type { Transactions } from "../tree/transactions.ts";
import { type EventQueue, heapBytesOf, type WatchEvent } from "./event-queue.ts";
import type { WatchKind, WatchTable } from "./watch-table.ts";

const FIRED: Record<number, SummaryName> = {
  [EventType.created]: "node_created_watch_count",
  [EventType.deleted]: "node_deleted_watch_count",
  [EventType.dataChanged]: "node_changed_watch_count",
  [EventType.childrenChanged]: "node_children_watch_count",
};

interface NodeEvent extends WatchEvent {
  /** Only a create or a delete has one. The parent's event takes the next number. */
  readonly parentAcl: readonly Acl[] | undefined;
}

/**
 * Finds the watches that changes fire. A change is only noted while it is applied, which keeps a large step short. So
 * all that are noted must be matched before a watch is added or removed.
 */
export class WatchMatcher {
  heapBytes = 0;
  private readonly noted = new Queue<NodeEvent>();
  private eventNumber = 0;

  constructor(
    private readonly table: WatchTable,
    private readonly queue: Pick<EventQueue, "post">,
    private readonly meter?: Meter,
  ) {}

  get isBehind(): boolean {
    return this.noted.length > 0;
  }

  note(
    type: number,
    path: string,
    { epoch, counter }: Transactions,
    acl: readonly Acl[],
    parentAcl?: readonly Acl[],
  ): void {
    this.eventNumber += 2;
    const event = { number: this.eventNumber, type, path, acl, epoch, counter, parentAcl };
    this.noted.push(event);
    this.heapBytes += heapBytesOf(event);
  }

  /** The node's event comes first, then the parent's. A connection gets each once, however many watches match. */
  matchNext(): void {
    const { table } = this;
    const event = this.noted.shift();
    if (!event) return;
    const { number, type, path, epoch, counter, parentAcl } = event;
    this.heapBytes -= heapBytesOf(event);
    this.fire("data", path, event);
    if (type === EventType.deleted) this.fire("children", path, event);
    this.fire("persistent", path, event);
    if (table.pathCount("recursive") > 0) {
      for (const watched of table.recursiveLengths.candidatesFor(path)) this.fire("recursive", watched, event);
    }
    if (!parentAcl || table.pathCount("children") + table.pathCount("persistent") === 0) return;
    const parent = parentPath(path);
    const parents = {
      number: number + 1,
      type: EventType.childrenChanged,
      path: parent,
      acl: parentAcl,
      epoch,
      counter,
      parentAcl: undefined,
    };
    this.fire("children", parent, parents);
    this.fire("persistent", parent, parents);
  }

  private fire(kind: WatchKind, path: string, event: NodeEvent): void {
    const watched = this.table.find(kind, path);
    if (!watched) return;
    this.meter?.record(FIRED[event.type], watched.watcherCount);
    if (watched.isOneShot) this.table.unlist(watched);
    this.queue.post(watched, event);
  }
}
