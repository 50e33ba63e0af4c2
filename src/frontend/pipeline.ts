import assert from "node:assert/strict";
import type { AwakeClock } from "../base/awake-clock.ts";
import { Queue } from "../base/queue.ts";
import type { Clock, LinkHandler } from "../contracts/host.ts";
import type { Meter } from "../contracts/meter.ts";
import { Code, Op } from "../protocol/codes.ts";
import { MalformedError, Reader, Writer } from "../protocol/jute.ts";
import { type Operation, operationOf } from "../protocol/operations.ts";
import type { Database } from "../state/database.ts";
import { type Transactions, TxnType } from "../tree/transactions.ts";
import type { Connection } from "./connection.ts";
import type { Connections } from "./connections.ts";
import type { Activity } from "./extensions/control/activity.ts";
import type { Control } from "./extensions/control/control.ts";
import { replyByParts } from "./extensions/extended-writes.ts";
import type { Forwarder } from "./forwarder.ts";
import type { Handshakes } from "./handshake.ts";
import { InputMemory, type InputMemoryParts } from "./input-memory.ts";
import type { Leases } from "./leases.ts";
import type { Logins } from "./logins.ts";
import { LARGE_REQUEST_BYTES, REQUEST_HEADER_BYTES, Request, type WriteWaiter } from "./request.ts";
import { extendedPartsOf, readCost, recursionCost, writeCost } from "./request-cost.ts";
import type { Responder } from "./responder.ts";
import type { Client, Scheduler } from "./scheduler.ts";
import { isAnswering, type Serving } from "./serving.ts";
import type { WaitingRequests } from "./waiting-requests.ts";
import type { Watches } from "./watches.ts";

/** A connection with this much input waits for credits behind others like it. */
const BULK_BYTES = 4096;
/** A connection is not read while this much output is waiting for it, or is set aside for its queued reads. */
const OUTPUT_LIMIT_BYTES = 1024 * 1024;
/** A connection gets this many small requests even when the turn's budget is spent. */
const REQUESTS_PER_CHECK = 16;
/** After a reply of this length the turn's budget is checked at once. */
const LARGE_REPLY_BYTES = 64 * 1024;
/** One connection's writes in flight may be expected to produce this much, which leaves room for the others'. */
const MAX_WRITE_COST = 4 * 1024 * 1024;
/** A write that produces more than this holds up all others. Its connection then rests for twice as long as it took. */
const HEAVY_WRITE_COST = 16 * 1024 * 1024;
const NOBODY: WriteWaiter = { beforeApply(): void {}, applied(): void {} };

export interface PipelineParts extends InputMemoryParts {
  readonly clock: Clock;
  readonly meter?: Meter;
  readonly awake: AwakeClock;
  readonly serving: Serving;
  /** With it, every read waits for the barrier that `sync` uses. */
  readonly linearizableReads: boolean;
  readonly costlyReadBytes: number;
  readonly pulse: () => void;
  readonly database: Pick<Database, "tree">;
  readonly watches: Pick<Watches, "catchUp" | "catchUpCost">;
  readonly connections: Connections;
  readonly scheduler: Scheduler;
  readonly forwarder: Forwarder;
  readonly handshakes: Handshakes;
  readonly waitingRequests: WaitingRequests;
  readonly leases: Pick<Leases, "touch">;
  readonly logins: Logins;
  readonly responder: Responder;
  readonly activity: Pick<Activity, "wantsNext" | "applied">;
  readonly control: Pick<Control, "loggedIn">;
}

/**
 * Keeps one connection's requests in order, as ZooKeeper's CommitProcessor does for all. Writes go to the leader at once,
 * however many are ahead of them. A read waits for the writes before it, and is answered before the next one is applied.
 */
export class Pipeline implements Client, LinkHandler, WriteWaiter {
  /** The requests that are yet to be answered, in the order sent. */
  private readonly queue = new Queue<Request>();
  /** Bytes of reply are set aside for the reads in the queue, which might read the largest write there. */
  private reserved = 0;
  private largestWrite = 0;
  private reads = 0;
  private costlyReads = 0;
  /** What the writes in the queue are expected to produce. */
  private writeCost = 0;
  private heavyWriteSentAt = 0;
  private restUntil = 0;
  private lastBarrier = 0;
  private readonly inputMemory: InputMemory;
  /** No input is read while a login is being decided, nor after the connection's last request. */
  private intake: "open" | "awaitingLogin" | "ended" = "open";

  constructor(
    readonly connection: Connection,
    private readonly parts: PipelineParts,
  ) {
    this.inputMemory = new InputMemory(this, parts);
  }

  get queued(): number {
    return this.queue.length;
  }

  /** Whether all whole requests that it has read are answered. */
  get isDrained(): boolean {
    const { input, output } = this.connection;
    return this.queue.length === 0 && !output.isWithheld && input.buffered < 4 + Math.max(0, input.peekLength() ?? 0);
  }

  /** Whether its client has asked to close the session, and waits for the answer. */
  get awaitsClose(): boolean {
    return this.queue.length > 0 && this.queue.at(this.queue.length - 1)?.op === Op.closeSession;
  }

  data(chunk: Buffer): void {
    const { connection } = this;
    this.parts.meter?.count("bytes_received_count", chunk.length);
    const hasOlderInput = connection.input.buffered > 0 && this.parts.scheduler.awaitsCredit(this);
    connection.receive(chunk, hasOlderInput ? connection.arrivedAt : this.parts.clock.now());
    this.pump();
    this.inputMemory.pauseIfTurnIsSpent();
  }

  drained(): void {
    this.connection.output.drained();
    this.parts.handshakes.drained(this.connection);
    this.pump();
  }

  /** A client's pings are not read while it is far behind, but one that takes its events is alive. */
  progressed(): void {
    if (this.connection.stage === "established") this.parts.leases.touch(this.connection);
  }

  owesAnswer(): boolean {
    return this.connection.stage === "word";
  }

  closed(): void {
    if (this.connection.stage === "established" && this.intake !== "ended")
      this.parts.meter?.count("connection_drop_count");
    this.parts.connections.forget(this.connection);
  }

  stopReading(): void {
    this.connection.stopReading();
    this.inputMemory.releaseRoom();
  }

  /** The connection has closed. */
  releaseMemory(): void {
    this.inputMemory.releaseAll();
    this.countReads(-this.reads);
  }

  pump(): void {
    const { connection } = this;
    this.parts.pulse();
    try {
      if (connection.stage === "greeting") this.parts.handshakes.greet(this);
      const isDry = connection.stage === "established" && this.serve();
      if (connection.stage !== "word") this.inputMemory.settle(isDry);
    } catch (error) {
      if (!(error instanceof MalformedError)) throw error;
      this.parts.connections.drop(connection, error.message);
    }
  }

  beforeApply(now: number): void {
    this.parts.watches.catchUp(this.connection);
    this.answerReads(now, true);
  }

  applied(request: Request, transaction: Transactions, result: Writer, now: number): void {
    const { connection } = this;
    const { output } = connection;
    const first = this.queue.shift();
    assert(first === request, "a write was answered out of turn");
    this.writeCost -= request.cost;
    if (request.cost > HEAVY_WRITE_COST) this.restUntil = now + 2 * (this.parts.clock.now() - this.heavyWriteSentAt);
    this.parts.watches.catchUp(connection);
    const { op, extendedParts } = request;
    const isRefused = transaction.type === TxnType.error;
    const code = isRefused ? describeRefusal(request, transaction, result) : Code.Ok;
    const body = extendedParts && !isRefused ? replyByParts(op, extendedParts, transaction, result) : result;
    const start = output.beginReply(request.xid, code);
    output.writer.copy(body.view, 0, body.length).endSized(start);
    output.countAnswer(request.xid, request.op, now - request.arrivedAt);
    this.parts.meter?.wrote(now - request.arrivedAt, output.writer.length - start);
    if (this.parts.activity.wantsNext()) this.parts.activity.applied(request, transaction, body.length);
    if (code === Code.SessionMoved || code === Code.SessionExpired) this.parts.connections.close(connection);
    else this.answerReads(now, false);
    if (connection.input.buffered > 0) this.parts.scheduler.schedule(this);
  }

  /** Answers the reads at the head of the queue. Before the connection's next write is applied, none can wait. */
  private answerReads(now: number, isBeforeWrite: boolean): void {
    const { connection, queue } = this;
    const { connections, forwarder, responder, scheduler } = this.parts;
    for (let request = queue.at(0); request && !request.waiter; request = queue.at(0)) {
      // A later write's commit is as good as the barrier: a quorum has answered since, and all before it is applied.
      if (!isBeforeWrite && request.barrier > forwarder.passedBarrier) return;
      if (!isBeforeWrite && connection.output.backlog > OUTPUT_LIMIT_BYTES) {
        if (connection.output.isPending) scheduler.schedule(this);
        return;
      }
      const isCostly = request.cost > this.parts.costlyReadBytes;
      if (isCostly && !scheduler.takeCostlyTurn(this)) {
        scheduler.setStalled(connection, true);
        return;
      }
      if (!connections.checkBacklog(connection)) return;
      queue.shift();
      this.countReads(-1);
      this.reserved -= request.cost;
      if (isCostly) this.costlyReads--;
      responder.answer(connection, request.xid, request.op, request.body(), now - request.arrivedAt);
    }
    if (queue.length === 0) this.largestWrite = 0;
  }

  /** Returns whether it stopped for lack of input. */
  private serve(): boolean {
    const { awake, clock, connections, leases, scheduler, serving, watches } = this.parts;
    const { connection } = this;
    const { input, output } = connection;
    if (!isAnswering(serving)) return false;
    const startedAt = clock.now();
    // If all watchers of a large change had a request at once, the whole fan-out would otherwise be one turn.
    const mustWait = watches.catchUpCost(connection) > this.parts.costlyReadBytes && !scheduler.takeCostlyTurn(this);
    scheduler.setStalled(connection, mustWait);
    if (mustWait) return false;
    watches.catchUp(connection);
    this.answerReads(startedAt, false);
    // A read-only session has no leader to expire it.
    if (serving.mode === "readOnly") connections.setDeadline(connection, awake.now() + connection.timeout);
    let isBehind = scheduler.isBehind;
    for (let count = 1; this.intake === "open" && connections.checkBacklog(connection); count++) {
      const frame = input.peek();
      if (!frame) return true;
      if (output.backlog + this.reserved > OUTPUT_LIMIT_BYTES) {
        if (output.isPending) scheduler.schedule(this);
        if (output.unsentBytes === 0) scheduler.setStalled(connection, true);
        else this.inputMemory.releaseRoom();
        return false;
      }
      const xid = frame.int();
      const op = frame.int();
      const operation = operationOf(op);
      const isForwarded = operation.kind === "write" && serving.mode === "serving";
      if (!(isForwarded ? this.mayForward(frame, startedAt) : this.mayRead(op, frame, isBehind))) {
        scheduler.setStalled(connection, true);
        return false;
      }
      if (connection.restraint && !this.isWithinLimit(operation)) return false;
      input.advance();
      this.inputMemory.releaseRoom();
      if (count === 1) leases.touch(connection);
      output.countRequest();
      const backlogBefore = output.backlog;
      this.accept(xid, op, operation, frame, startedAt);
      const isSurelySmall =
        (op === Op.getData || op === Op.exists || this.queue.length > 0) &&
        output.backlog - backlogBefore < LARGE_REPLY_BYTES;
      if (isSurelySmall && count % REQUESTS_PER_CHECK !== 0) continue;
      isBehind = scheduler.isBehind;
      if (!isBehind || input.buffered === 0 || !scheduler.isSpent) continue;
      scheduler.schedule(this);
      scheduler.setStalled(connection, true);
      return false;
    }
    if (this.intake === "awaitingLogin") scheduler.setStalled(connection, true);
    return false;
  }

  private countReads(step: number): void {
    this.reads += step;
    this.parts.waitingRequests.countReads(step);
  }

  private isWithinLimit(operation: Operation): boolean {
    const { connection } = this;
    if (connection.restraint?.admits(operation)) return true;
    if (!connection.isOpen) return false;
    this.inputMemory.releaseRoom();
    this.parts.scheduler.postpone(this);
    this.parts.scheduler.setStalled(connection, true);
    return false;
  }

  /** A read that is queued takes its turn when it reaches the head. */
  private mayRead(op: number, body: Reader, isBehind: boolean): boolean {
    const { costlyReadBytes, database, scheduler, waitingRequests } = this.parts;
    if (this.queue.length > 0) return waitingRequests.mayQueue(this.queue.length);
    return !isBehind || readCost(database.tree, op, body) <= costlyReadBytes || scheduler.takeCostlyTurn(this);
  }

  /** If it may not, the connection is pumped again when a request in its queue is answered, or by the scheduler. */
  private mayForward(body: Reader, now: number): boolean {
    const { scheduler } = this.parts;
    // A costly read ahead of a write would have to be answered in the middle of a batch, whatever the budget.
    if (this.costlyReads > 0 || this.writeCost > MAX_WRITE_COST) return false;
    const isBulk = this.connection.input.buffered > BULK_BYTES;
    if (now >= this.restUntil) return scheduler.takeCredit(this, isBulk, body.remaining > LARGE_REQUEST_BYTES);
    scheduler.postpone(this);
    return false;
  }

  private accept(xid: number, op: number, { kind, beforeLogin }: Operation, body: Reader, now: number): void {
    const { connection } = this;
    const { forwarder, linearizableReads, responder, serving } = this.parts;
    if (!connection.login.admitted && !beforeLogin) {
      connection.output.reply(xid, Code.SessionClosedRequireSaslAuth);
      this.endSession();
    } else if (kind === "login") this.logIn(xid, op, body);
    else if (serving.mode === "readOnly") responder.answer(connection, xid, op, body, 0);
    else if (kind === "write") {
      const { tree } = this.parts.database;
      const extendedParts = extendedPartsOf(op, body);
      let cost = writeCost(tree, op, body, connection.encodedIdentities.length);
      if (extendedParts) cost += recursionCost(tree, extendedParts);
      const request = new Request(connection, xid, op, body, this, cost, 0, extendedParts);
      this.writeCost += cost;
      if (cost > HEAVY_WRITE_COST) this.heavyWriteSentAt = now;
      this.queue.push(request);
      if (body.remaining > this.largestWrite) this.largestWrite = body.remaining;
      if (op === Op.closeSession) this.intake = "ended";
      forwarder.write(request);
    } else {
      const needsBarrier = op === Op.sync || (linearizableReads && kind === "read");
      if (needsBarrier || this.queue.length > 0) this.enqueueRead(xid, op, body, needsBarrier);
      else responder.answer(connection, xid, op, body, now - connection.arrivedAt);
      // The connection ends at an unknown opcode, so nothing after that may take effect.
      if (kind === "internal") this.intake = "ended";
    }
  }

  private logIn(xid: number, op: number, body: Reader): void {
    this.intake = "awaitingLogin";
    this.parts.logins.logIn(this.connection, xid, op, body, (endsSession) => {
      this.intake = "open";
      if (endsSession) this.endSession();
      else {
        this.parts.scheduler.schedule(this);
        this.parts.control.loggedIn(this.connection);
      }
    });
  }

  private enqueueRead(xid: number, op: number, body: Reader, needsBarrier: boolean): void {
    const { database, forwarder } = this.parts;
    const barrier = needsBarrier ? forwarder.barrier() : 0;
    // A queued read may have to be answered whether or not the client is reading, so room is set aside for it.
    const cost = body.remaining + readCost(database.tree, op, body, this.largestWrite);
    this.countReads(1);
    this.reserved += cost;
    if (cost > this.parts.costlyReadBytes) this.costlyReads++;
    this.queue.push(new Request(this.connection, xid, op, body, undefined, cost, barrier));
    if (!needsBarrier || this.lastBarrier === barrier) return;
    this.lastBarrier = barrier;
    forwarder.afterBarrier(barrier, () => this.pump());
  }

  /** Closes the session on the server's own account, as if its client had asked and left. */
  private endSession(): void {
    const { connection } = this;
    const frame = new Writer(REQUEST_HEADER_BYTES).int(0).int(Op.closeSession).written();
    const request = new Request(connection, 0, Op.closeSession, new Reader(frame, frame.length), NOBODY);
    if (this.parts.serving.mode === "serving") this.parts.forwarder.write(request);
    this.parts.connections.close(connection);
  }
}

/** Returns the code for the reply's header. That of a failed multi is Ok, and its parts in `result` carry theirs. */
function describeRefusal({ extendedParts }: Request, transaction: Transactions, result: Writer): number {
  const { code, culprit, parts } = transaction.refusal();
  // This server could decode the multi, so its leader is of a release that lacks one of the parts.
  if (code === Code.MarshallingError && extendedParts?.every(({ path }) => path !== null)) return Code.Unimplemented;
  if (parts === 0) return code;
  for (let part = 0; part < parts; part++) {
    const partCode = part < culprit ? Code.Ok : part === culprit ? code : Code.RuntimeInconsistency;
    result.int(Op.error).bool(false).int(partCode).int(partCode);
  }
  result.int(-1).bool(true).int(-1);
  return Code.Ok;
}
