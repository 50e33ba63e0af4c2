import { TurnBudget } from "../base/turn-budget.ts";
import { TurnTask } from "../base/turn-task.ts";
import type { Clock } from "../contracts/host.ts";
import type { Connection } from "./connection.ts";
import type { Connections } from "./connections.ts";
import type { Forwarder } from "./forwarder.ts";
import type { Leases } from "./leases.ts";
import type { Serving } from "./serving.ts";

/** While others wait for credits too, one connection gets this many at a time. */
const CREDITS_PER_ROUND = 64;

/** A connection, and the work that its input calls for. */
export interface Client {
  readonly connection: Connection;
  /** Serves as much of the input as can be served now. */
  pump(): void;
}

/**
 * Flow control. All connections share one budget for each turn, and those that had to stop go on in the order in which
 * they stopped. Costly reads and writes in bulk have lines of their own, so that a herd of them delays no small request.
 */
export class Scheduler {
  private readonly ready = new Set<Client>();
  /** These are in the middle of a large request. In `ready`, each of its pieces would wait for a whole round. */
  private readonly reading = new Set<Client>();
  private readonly lightWriters = new Set<Client>();
  private readonly bulkWriters = new Set<Client>();
  /** They go first by turns, since either could use up the credits. */
  private readonly awaitingCredit = [this.lightWriters, this.bulkWriters];
  private readonly costly = new Set<Client>();
  /** These go on at the next tick. */
  private readonly postponed = new Set<Client>();
  /** The connection whose turn for credits it is may forward this many more writes. */
  private allowance = 0;
  /** It is this client's turn for one costly read. */
  private costlyTurn: Client | undefined = undefined;
  /** While clients leave much unread, there is one costly read for each tick. */
  private mayCongest = false;
  /** These connections are not read because the server is behind, so their silence must not end their sessions. */
  private readonly stalled = new Set<Connection>();
  private readonly budget: TurnBudget;
  private readonly endOfTurn: TurnTask;

  constructor(
    clock: Clock,
    private readonly serving: Serving,
    private readonly forwarder: Pick<Forwarder, "credits" | "hasRoomForLarge">,
    private readonly leases: Pick<Leases, "touch">,
    private readonly connections: Pick<Connections, "isCongested">,
  ) {
    this.budget = new TurnBudget(clock);
    this.endOfTurn = new TurnTask(clock, () => this.finishTurn());
  }

  get isSpent(): boolean {
    return this.budget.isSpent;
  }

  /** Whether a costly read has to wait for its turn now. */
  get isBehind(): boolean {
    return this.budget.isSpent || this.costly.size > 0 || this.connections.isCongested;
  }

  /** Pumps it at the end of this turn, or of a later one. */
  schedule(client: Client): void {
    this.ready.add(client);
    this.endOfTurn.request();
  }

  /** Its socket was paused within a large request, behind which its pings wait. */
  readOnLater(client: Client): void {
    this.reading.add(client);
    this.setStalled(client.connection, true);
    // It may be read on within this turn, and then no tick finds it stalled.
    this.leases.touch(client.connection);
    this.endOfTurn.request();
  }

  postpone(client: Client): void {
    this.postponed.add(client);
  }

  /** Whether the client may have one costly read now. If not, it is pumped when its turn comes. */
  takeCostlyTurn(client: Client): boolean {
    const isItsTurn = this.costlyTurn === client;
    if (isItsTurn) this.costlyTurn = undefined;
    if (isItsTurn || !this.isBehind) return true;
    this.costly.add(client);
    this.endOfTurn.request();
    return false;
  }

  /** Whether the client may forward a write now. If not, it is pumped when its turn comes. A large one is in bulk. */
  takeCredit(client: Client, isBulk = false, isLarge = false): boolean {
    const isFair = !this.isShortOfCredits || this.allowance-- > 0;
    const hasCredit = this.forwarder.credits > 0 && (!isLarge || this.forwarder.hasRoomForLarge);
    if (isFair && hasCredit) return true;
    (isBulk ? this.bulkWriters : this.lightWriters).add(client);
    if (hasCredit) this.endOfTurn.request();
    return false;
  }

  awaitsCredit(client: Client): boolean {
    return this.lightWriters.has(client) || this.bulkWriters.has(client);
  }

  creditsReturned(): void {
    if (this.isShortOfCredits) this.endOfTurn.request();
  }

  /** Serving a request may close its connection, whose session must then be left to expire. */
  setStalled(connection: Connection, isStalled: boolean): void {
    if (isStalled && connection.isOpen) this.stalled.add(connection);
    else if (this.stalled.size > 0) this.stalled.delete(connection);
  }

  forget(client: Client): void {
    for (const line of [this.ready, this.reading, ...this.awaitingCredit, this.costly, this.postponed])
      line.delete(client);
    this.stalled.delete(client.connection);
  }

  tick(): void {
    for (const connection of this.stalled) this.leases.touch(connection);
    for (const client of this.postponed) this.schedule(client);
    this.postponed.clear();
    this.mayCongest = true;
    if (this.costly.size > 0) this.endOfTurn.request();
  }

  private get isShortOfCredits(): boolean {
    return this.lightWriters.size + this.bulkWriters.size > 0;
  }

  private get hasCredits(): boolean {
    return this.serving.mode === "serving" && this.forwarder.credits > 0;
  }

  private finishTurn(): void {
    if (this.hasCredits) this.awaitingCredit.reverse();
    for (const line of this.awaitingCredit) {
      this.serveLine(line, () => {
        this.allowance = CREDITS_PER_ROUND;
        return this.hasCredits && (line === this.lightWriters || this.forwarder.hasRoomForLarge);
      });
    }
    this.allowance = 0;
    this.serveLine(this.reading, () => true);
    this.serveLine(this.ready, () => true);
    this.serveLine(this.costly, (client) => {
      const mayGoOn = this.mayCongest || !this.connections.isCongested;
      this.mayCongest = false;
      this.costlyTurn = client;
      return mayGoOn;
    });
    this.costlyTurn = undefined;
  }

  /** The first in each line is served even when the budget is spent, so that no line can starve another. */
  private serveLine(line: Set<Client>, admit: (client: Client) => boolean): void {
    let left = line.size;
    for (const client of line) {
      if (left-- === 0 || !admit(client)) return;
      line.delete(client);
      client.pump();
      if (line.size === 0 || !this.budget.isSpent) continue;
      this.endOfTurn.request();
      return;
    }
  }
}
