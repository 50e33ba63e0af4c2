import { Queue } from "../base/queue.ts";
import { TurnTask } from "../base/turn-task.ts";
import type { Clock } from "../contracts/host.ts";
import type { Connection } from "./connection.ts";
import type { Forwarder } from "./forwarder.ts";
import type { Serving } from "./serving.ts";

/** While others wait for credits too, one connection gets this many at a time. */
const CREDITS_PER_ROUND = 64;

/** A connection, and the work that its input calls for. */
export interface Client {
  readonly connection: Connection;
  /** Serves as much of the input as can be served now. */
  pump(): void;
}

/** Flow control: it decides when a connection that had to stop goes on, and shares the forwarder's credits fairly. */
export class Scheduler {
  private scheduled = new Set<Client>();
  private readonly creditQueue = new Queue<Client>();
  private readonly awaitingCredit = new Set<Client>();
  /** The connection whose turn for credits it is may forward this many more writes. */
  private allowance = 0;
  /** These connections are not read because the server is behind, so their silence must not end their sessions. */
  private readonly stalled = new Set<Connection>();
  /** These were scheduled in an earlier turn, and are about to be pumped. */
  private due = new Set<Client>();
  private readonly endOfTurn: TurnTask;

  constructor(
    clock: Clock,
    private readonly serving: Serving,
    private readonly forwarder: Pick<Forwarder, "credits" | "touch">,
  ) {
    this.endOfTurn = new TurnTask(clock, () => this.finishTurn());
  }

  /** Pumps it at the end of the turn. */
  schedule(client: Client): void {
    if (this.scheduled.has(client) || this.due.has(client)) return;
    this.scheduled.add(client);
    this.endOfTurn.request();
  }

  /** Whether the client may forward a write now. If not, it is pumped when its turn comes. */
  takeCredit(client: Client): boolean {
    const isFair = this.creditQueue.length === 0 || this.allowance-- > 0;
    if (isFair && this.forwarder.credits > 0) return true;
    if (!this.awaitingCredit.has(client)) this.creditQueue.push(client);
    this.awaitingCredit.add(client);
    if (this.forwarder.credits > 0) this.endOfTurn.request();
    return false;
  }

  awaitsCredit(client: Client): boolean {
    return this.awaitingCredit.has(client);
  }

  creditsReturned(): void {
    if (this.creditQueue.length > 0) this.endOfTurn.request();
  }

  setStalled(connection: Connection, isStalled: boolean): void {
    if (isStalled) this.stalled.add(connection);
    else if (this.stalled.size > 0) this.stalled.delete(connection);
  }

  keepStalledAlive(): void {
    for (const connection of this.stalled) this.forwarder.touch(connection);
  }

  private finishTurn(): void {
    const { creditQueue } = this;
    [this.due, this.scheduled] = [this.scheduled, this.due];
    while (this.serving.mode === "serving" && creditQueue.length > 0 && this.forwarder.credits > 0) {
      const client = creditQueue.shift() as Client;
      this.awaitingCredit.delete(client);
      this.allowance = CREDITS_PER_ROUND;
      client.pump();
    }
    this.allowance = 0;
    for (const client of this.due) {
      this.due.delete(client);
      client.pump();
    }
  }
}
