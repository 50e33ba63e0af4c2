import assert from "node:assert/strict";
import { Queue } from "../base/queue.ts";
import { TurnTask } from "../base/turn-task.ts";
import { Entry } from "../contracts/forwarding.ts";
import type { Clock } from "../contracts/host.ts";
import type { Upstream } from "../contracts/replication.ts";
import { Op } from "../protocol/codes.ts";
import { Writer } from "../protocol/jute.ts";
import type { Transactions } from "../tree/transactions.ts";
import type { Connection } from "./connection.ts";
import { LARGE_REQUEST_BYTES, REQUEST_HEADER_BYTES, type Request } from "./request.ts";

export interface ForwarderSettings {
  readonly serverId: number;
  /** This many writes may have been passed on and not yet applied. */
  readonly globalOutstandingLimit: number;
}

/** The writes in flight may be expected to produce this much. Large ones get half, so a small one has few of them ahead. */
const MAX_IN_FLIGHT_BYTES = 8 * 1024 * 1024;
/** This many writes in flight are a burst, if there have been fewer for so long. */
const BURST = { writes: 128, afterMs: 1000 } as const;

/**
 * This server's dealings with the leader on behalf of its clients. Each write that it forwards comes back as exactly
 * one transaction, in order, which returns its credit: so the leader's queues are bounded without pausing a link.
 */
export class Forwarder {
  private upstream: Upstream | undefined = undefined;
  /** The link that the writes in flight took. Some of them may still commit after it is gone. */
  private sentBy: Pick<Upstream, "epoch" | "origin"> | undefined = undefined;
  /** Barriers are numbered, and pass in order. */
  passedBarrier = 0;
  private inFlight = new Queue<Request>();
  private inFlightBytes = 0;
  private largeBytes = 0;
  private busyAt = -Infinity;
  private readonly out = new Writer(4096);
  /** The first request of the group that ends the output, the group's count, and where that stands. */
  private grouped: Request | undefined = undefined;
  private groupSize = 0;
  private countAt = 0;
  private claims = 0;
  private nextBarrier = 1;
  private barrierIsWanted = false;
  private readonly awaitingBarrier = new Queue<{ readonly barrier: number; readonly passed: () => void }>();
  private readonly endOfTurn: TurnTask;

  constructor(
    private readonly settings: ForwarderSettings,
    private readonly clock: Clock,
    private readonly beforeBurst?: () => void,
  ) {
    this.endOfTurn = new TurnTask(clock, () => this.flush());
  }

  get outstanding(): number {
    return this.inFlight.length;
  }

  get credits(): number {
    return this.inFlightBytes < MAX_IN_FLIGHT_BYTES ? this.settings.globalOutstandingLimit - this.inFlight.length : 0;
  }

  get hasRoomForLarge(): boolean {
    return this.largeBytes < MAX_IN_FLIGHT_BYTES / 2;
  }

  /** Goes on with a new leader, and sends it the writes that did not survive the last one. */
  connect(upstream: Upstream): void {
    const undone = this.inFlight;
    this.abandon();
    this.upstream = this.sentBy = upstream;
    for (const request of undone) if (request.connection.isOpen) this.write(request);
    if (this.passedBarrier < this.nextBarrier - 1 || this.barrierIsWanted) this.barrier();
  }

  disconnect(): void {
    this.upstream = this.grouped = undefined;
    this.out.length = this.claims = 0;
  }

  /** Forgets the writes in flight, whose connections have been closed. */
  abandon(): void {
    this.sentBy = undefined;
    this.inFlight = new Queue();
    this.inFlightBytes = this.largeBytes = 0;
  }

  write(request: Request): void {
    const { out } = this;
    const { connection, identities } = request;
    this.inFlight.push(request);
    this.count(request, 1);
    if (request.op === Op.createSession) {
      this.begin(Entry.open).int(connection.timeout).int(this.settings.serverId);
      return;
    }
    if (this.inFlight.length % BURST.writes === 0) this.noteBusy();
    if (this.grouped?.connection !== connection || this.grouped.identities !== identities) {
      this.begin(Entry.requests).long(connection.session).span(identities.view, 0, identities.length);
      this.countAt = out.int(0).length - 4;
      this.grouped = request;
      this.groupSize = 0;
    }
    out.view.setInt32(this.countAt, ++this.groupSize);
    const frameStart = request.start - REQUEST_HEADER_BYTES;
    out.span(request.view, frameStart, request.end - frameStart);
  }

  /** The request that a transaction answers, if it is one of ours. */
  take(transaction: Transactions): Request | undefined {
    const { sentBy } = this;
    if (transaction.origin !== sentBy?.origin || transaction.epoch !== sentBy.epoch) return undefined;
    const request = this.inFlight.shift();
    assert(request?.xid === transaction.xid, "a transaction does not answer the oldest write in flight");
    this.count(request, -1);
    return request;
  }

  /** Moves a session to this server, if the password is right. Returns the claim's number on this link, from 1. */
  claim(connection: Connection, password: Buffer): number {
    this.begin(Entry.claim).long(connection.session).int(connection.timeout).buffer(password);
    return ++this.claims;
  }

  /** Returns the number of a barrier that will leave after all that was forwarded so far. All callers in one turn share it. */
  barrier(): number {
    this.barrierIsWanted = true;
    this.endOfTurn.request();
    return this.nextBarrier;
  }

  afterBarrier(barrier: number, passed: () => void): void {
    this.awaitingBarrier.push({ barrier, passed });
  }

  barrierPassed(barrier: number): void {
    const waiting = this.awaitingBarrier;
    this.passedBarrier = barrier;
    for (let first = waiting.at(0); first && first.barrier <= barrier; first = waiting.at(0)) {
      waiting.shift();
      first.passed();
    }
  }

  /** Tells the leader that these sessions have been heard from. Returns false if there is no leader. */
  reportAlive(connections: readonly Connection[]): boolean {
    if (!this.upstream) return false;
    for (const { session, timeout } of connections) this.begin(Entry.touch).long(session).int(timeout);
    return true;
  }

  private noteBusy(): void {
    const now = this.clock.now();
    if (now - this.busyAt >= BURST.afterMs) this.beforeBurst?.();
    this.busyAt = now;
  }

  private count({ cost, start, end }: Request, sign: 1 | -1): void {
    this.inFlightBytes += sign * cost;
    if (end - start > LARGE_REQUEST_BYTES) this.largeBytes += sign * cost;
  }

  private begin(entry: number): Writer {
    this.grouped = undefined;
    this.endOfTurn.request();
    return this.out.byte(entry);
  }

  private flush(): void {
    const { out, upstream } = this;
    if (!upstream) return;
    if (out.length > 0) upstream.forward(out.written());
    out.length = 0;
    this.grouped = undefined;
    if (!this.barrierIsWanted) return;
    this.barrierIsWanted = false;
    upstream.barrier(this.nextBarrier++);
  }
}
