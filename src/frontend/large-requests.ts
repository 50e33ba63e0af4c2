import type { AwakeClock } from "../base/awake-clock.ts";
import type { Limits } from "../contracts/limits.ts";
import type { Connections } from "./connections.ts";
import type { Client, Scheduler } from "./scheduler.ts";

/** While others wait for room, a client that has some must send this much in this time. */
const LEAST_PROGRESS = { bytes: 64 * 1024, ms: 2000 };

interface Room {
  readonly bytes: number;
  /** How much had come at `heardAt`, which is by the awake clock. */
  received: number;
  heardAt: number;
}

/**
 * Shares out the memory for requests that arrive in many pieces. Each gets room for all of its length or waits in line,
 * since requests that are half read could otherwise fill the share, and none of them be finished.
 */
export class LargeRequests {
  private readonly rooms = new Map<Client, Room>();
  /** These are in the order of their asking, with the lengths of their requests. */
  private readonly waiting = new Map<Client, number>();
  private freeBytes: number;

  constructor(
    limits: Pick<Limits, "inputBytes">,
    private readonly awake: Pick<AwakeClock, "now">,
    private readonly scheduler: Pick<Scheduler, "schedule">,
    private readonly connections: Pick<Connections, "drop">,
  ) {
    this.freeBytes = limits.inputBytes;
  }

  hasRoom(client: Client): boolean {
    return this.rooms.has(client);
  }

  /** Whether the rest of the client's request may be read now. If not, it is pumped when it may. */
  takeRoom(client: Client, bytes: number): boolean {
    if (this.rooms.has(client)) return true;
    const isFree = this.waiting.size === 0 && bytes <= this.freeBytes;
    if (isFree) this.grant(client, bytes);
    else this.waiting.set(client, bytes);
    return isFree;
  }

  /** The client's request has been taken up, or its connection has closed. */
  release(client: Client): void {
    this.freeBytes += this.rooms.get(client)?.bytes ?? 0;
    this.rooms.delete(client);
    this.waiting.delete(client);
    for (const [next, bytes] of this.waiting) {
      if (bytes > this.freeBytes) return;
      this.waiting.delete(next);
      this.grant(next, bytes);
      this.scheduler.schedule(next);
    }
  }

  tick(): void {
    const now = this.awake.now();
    for (const [{ connection }, room] of this.rooms) {
      if (connection.isPaused || connection.input.buffered - room.received >= LEAST_PROGRESS.bytes) {
        room.received = connection.input.buffered;
        room.heardAt = now;
      } else if (this.waiting.size > 0 && now - room.heardAt > LEAST_PROGRESS.ms) {
        this.connections.drop(connection, "it is slow to send a large request, and others wait to send theirs");
      }
    }
  }

  private grant(client: Client, bytes: number): void {
    this.freeBytes -= bytes;
    this.rooms.set(client, { bytes, received: client.connection.input.buffered, heardAt: this.awake.now() });
  }
}
