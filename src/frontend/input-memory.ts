import type { LargeRequests } from "./large-requests.ts";
import { LARGE_REQUEST_BYTES } from "./request.ts";
import type { Client, Scheduler } from "./scheduler.ts";
import type { WaitingRequests } from "./waiting-requests.ts";

/** This much input that has to wait pauses the socket, and counts as held. */
const PAUSE_AT_BYTES = 16 * 1024;

export interface InputMemoryParts {
  readonly scheduler: Pick<Scheduler, "isSpent" | "readOnLater" | "setStalled">;
  readonly largeRequests: Pick<LargeRequests, "hasRoom" | "takeRoom" | "release">;
  readonly waitingRequests: Pick<WaitingRequests, "hold" | "release">;
}

/** Keeps one connection's unserved input within the server's shares of memory, by pausing its socket. */
export class InputMemory {
  /** The request that is arriving has room among the large ones, or waits for it. */
  private hasAskedForRoom = false;

  constructor(
    private readonly client: Client,
    private readonly parts: InputMemoryParts,
  ) {}

  /** All that can be served now has been. `isDry` says that no whole request is left. */
  settle(isDry: boolean): void {
    const { connection } = this.client;
    const { input } = connection;
    const { largeRequests, waitingRequests } = this.parts;
    connection.setPaused(isDry ? this.isReadingLarge && !this.takeRoom() : input.buffered >= PAUSE_AT_BYTES);
    const isHolding = this.hasAskedForRoom ? !largeRequests.hasRoom(this.client) : input.retained >= PAUSE_AT_BYTES;
    if (isHolding && connection.isOpen) waitingRequests.hold(this.client);
    else waitingRequests.release(this.client);
  }

  /** Node would read on from every socket until it is empty, so the rest of a large request waits for another turn. */
  pauseIfTurnIsSpent(): void {
    const { connection } = this.client;
    const { scheduler } = this.parts;
    if (!this.hasAskedForRoom || connection.isPaused || !scheduler.isSpent) return;
    connection.setPaused(true);
    scheduler.readOnLater(this.client);
  }

  /** A whole request that waits by its client's fault gives up its room too, so that it holds up nobody else's. */
  releaseRoom(): void {
    if (!this.hasAskedForRoom) return;
    this.hasAskedForRoom = false;
    this.parts.largeRequests.release(this.client);
  }

  releaseAll(): void {
    this.releaseRoom();
    this.parts.waitingRequests.release(this.client);
  }

  private get isReadingLarge(): boolean {
    return (this.client.connection.input.peekLength() ?? 0) >= LARGE_REQUEST_BYTES;
  }

  private takeRoom(): boolean {
    const { connection } = this.client;
    if (connection.isLeaving) return false;
    this.hasAskedForRoom = true;
    const hasRoom = this.parts.largeRequests.takeRoom(this.client, connection.input.peekLength() as number);
    this.parts.scheduler.setStalled(connection, !hasRoom);
    return hasRoom;
  }
}
