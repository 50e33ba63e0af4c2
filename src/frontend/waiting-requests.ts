import type { Limits } from "../contracts/limits.ts";
import type { Database } from "../state/database.ts";
import type { Connections } from "./connections.ts";
import type { Client } from "./scheduler.ts";
import type { Watches } from "./watches.ts";

/** A connection that waits may hold a piece of input, the rest of the one before, and one more in its socket. */
const WAITER_BYTES = 160 * 1024;
/** These take some 8 MiB of heap. */
const MAX_QUEUED_READS = 50_000;
/** A connection may queue this many requests whatever the others have. */
const OWN_QUEUE_LENGTH = 16;

/**
 * Bounds what all connections together have sent and the server cannot serve yet. A socket that is not paused gives its
 * first piece unasked, so past the bound the only remedy is to hang up.
 */
export class WaitingRequests {
  private readonly held = new Map<Client, number>();
  private heldBytes = 0;
  private queuedReads = 0;

  constructor(
    private readonly limits: Pick<Limits, "inputBytes" | "treeBytes" | "watchBytes">,
    private readonly database: Pick<Database, "tree">,
    private readonly watches: Pick<Watches, "heapBytes">,
    private readonly connections: Pick<Connections, "drop">,
  ) {}

  /** Counts the client's unread input, and hangs up on it if that has grown and does not fit. */
  hold(client: Client): void {
    const bytes = Math.max(WAITER_BYTES, client.connection.input.buffered);
    const growth = bytes - (this.held.get(client) ?? 0);
    this.held.set(client, bytes);
    this.heldBytes += growth;
    if (growth > 0 && this.heldBytes > this.allowance) {
      this.connections.drop(client.connection, "too many requests wait for memory");
    }
  }

  release(client: Client): void {
    if (this.held.size === 0) return;
    this.heldBytes -= this.held.get(client) ?? 0;
    this.held.delete(client);
  }

  /** Whether a read may join a connection's queue of this length. */
  mayQueue(length: number): boolean {
    return length < OWN_QUEUE_LENGTH || this.queuedReads < MAX_QUEUED_READS;
  }

  countReads(step: number): void {
    this.queuedReads += step;
  }

  /** It borrows what the tree and the watches do not use. Even when they are full, it is as much as large requests get. */
  private get allowance(): number {
    const { inputBytes, treeBytes, watchBytes } = this.limits;
    return Math.max(treeBytes + watchBytes - this.database.tree.usedBytes - this.watches.heapBytes, inputBytes);
  }
}
