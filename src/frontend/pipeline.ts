import assert from "node:assert/strict";
import type { AwakeClock } from "../base/awake-clock.ts";
import { Queue } from "../base/queue.ts";
import type { Clock, LinkHandler } from "../contracts/host.ts";
import { Code, Op } from "../protocol/codes.ts";
import { MalformedError, Reader, Writer } from "../protocol/jute.ts";
import { type Operation, operationOf } from "../protocol/operations.ts";
import { type Transactions, TxnType } from "../tree/transactions.ts";
import type { Connection } from "./connection.ts";
import type { Connections } from "./connections.ts";
import type { Forwarder } from "./forwarder.ts";
import type { Handshakes } from "./handshake.ts";
import type { Logins } from "./logins.ts";
import { REQUEST_HEADER_BYTES, Request, type WriteWaiter } from "./request.ts";
import { OUTPUT_LIMIT_BYTES, type Responder } from "./responder.ts";
import type { Client, Scheduler } from "./scheduler.ts";
import { isAnswering, type Serving } from "./serving.ts";

/** Input beyond this, which cannot be served yet, pauses the socket. */
const PAUSE_AT_BYTES = 64 * 1024;
/** Where its requests are costly, one connection gets this much of a turn. */
const SLICE_MS = 5;
const NOBODY: WriteWaiter = { beforeApply(): void {}, applied(): void {} };

export interface PipelineParts {
  readonly clock: Clock;
  readonly awake: AwakeClock;
  readonly serving: Serving;
  /** With it, every read waits for the barrier that `sync` uses. */
  readonly linearizableReads: boolean;
  readonly connections: Connections;
  readonly scheduler: Scheduler;
  readonly forwarder: Forwarder;
  readonly handshakes: Handshakes;
  readonly logins: Logins;
  readonly responder: Responder;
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
  private lastBarrier = 0;
  /** No input is read while a login is being decided, nor after the connection's last request. */
  private intake: "open" | "awaitingLogin" | "ended" = "open";

  constructor(
    readonly connection: Connection,
    private readonly parts: PipelineParts,
  ) {}

  get queued(): number {
    return this.queue.length;
  }

  data(chunk: Buffer): void {
    const { connection } = this;
    const hasOlderInput = connection.input.buffered > 0 && this.parts.scheduler.awaitsCredit(this);
    connection.receive(chunk, hasOlderInput ? connection.arrivedAt : this.parts.clock.now());
    this.pump();
  }

  drained(): void {
    this.connection.output.drained();
    this.parts.handshakes.drained(this.connection);
    this.pump();
  }

  /** A client's pings are not read while it is far behind, but one that takes its events is alive. */
  progressed(): void {
    if (this.connection.stage === "established") this.parts.forwarder.touch(this.connection);
  }

  closed(): void {
    this.parts.connections.forget(this.connection);
  }

  pump(): void {
    const { connection } = this;
    try {
      if (connection.stage === "greeting") this.parts.handshakes.greet(this);
      const isDry = connection.stage === "established" && this.serve();
      if (connection.stage !== "word") connection.setPaused(!isDry && connection.input.buffered > PAUSE_AT_BYTES);
    } catch (error) {
      if (!(error instanceof MalformedError)) throw error;
      this.parts.connections.drop(connection, error.message);
    }
  }

  beforeApply(now: number): void {
    this.answerReads(now, true);
  }

  applied(request: Request, transaction: Transactions, result: Writer, now: number): void {
    const { connection } = this;
    const { output } = connection;
    const first = this.queue.shift();
    assert(first === request, "a write was answered out of turn");
    const code = transaction.type === TxnType.error ? describeRefusal(transaction, result) : Code.Ok;
    const start = output.beginReply(request.xid, code);
    output.writer.copy(result.view, 0, result.length).endSized(start);
    output.countAnswer(request.xid, request.op, now - request.arrivedAt);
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
      if (!connections.checkBacklog(connection)) return;
      queue.shift();
      this.reserved -= request.reserved;
      responder.answer(connection, request.xid, request.op, request.body(), now - request.arrivedAt);
    }
    if (queue.length === 0) this.largestWrite = 0;
  }

  /** Returns whether it stopped for lack of input. */
  private serve(): boolean {
    const { awake, clock, connections, forwarder, scheduler, serving } = this.parts;
    const { connection } = this;
    const { input, output } = connection;
    if (!isAnswering(serving)) return false;
    const startedAt = clock.now();
    this.answerReads(startedAt, false);
    scheduler.setStalled(connection, false);
    // A read-only session has no leader to expire it.
    if (serving.mode === "readOnly") connections.setDeadline(connection, awake.now() + connection.timeout);
    for (let isFirst = true; this.intake === "open" && connections.checkBacklog(connection); isFirst = false) {
      const frame = input.peek();
      if (!frame) return true;
      if (output.backlog + this.reserved > OUTPUT_LIMIT_BYTES) {
        if (output.isPending) scheduler.schedule(this);
        if (output.unsentBytes === 0) scheduler.setStalled(connection, true);
        return false;
      }
      const xid = frame.int();
      const op = frame.int();
      const operation = operationOf(op);
      if (operation.kind === "write" && serving.mode === "serving" && !scheduler.takeCredit(this)) {
        scheduler.setStalled(connection, true);
        return false;
      }
      input.advance();
      if (isFirst) forwarder.touch(connection);
      output.countRequest();
      this.accept(xid, op, operation, frame, startedAt);
      const mayBeCostly = op !== Op.getData && op !== Op.exists && this.queue.length === 0;
      if (mayBeCostly && clock.now() - startedAt > SLICE_MS) {
        scheduler.schedule(this);
        return false;
      }
    }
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
      const request = new Request(connection, xid, op, body, this);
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
      else this.parts.scheduler.schedule(this);
    });
  }

  private enqueueRead(xid: number, op: number, body: Reader, needsBarrier: boolean): void {
    const { forwarder, responder } = this.parts;
    const barrier = needsBarrier ? forwarder.barrier() : 0;
    const reserved = body.remaining + responder.expectedReplyBytes(op, body, this.largestWrite);
    this.reserved += reserved;
    this.queue.push(new Request(this.connection, xid, op, body, undefined, barrier, reserved));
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
function describeRefusal(transaction: Transactions, result: Writer): number {
  const { code, culprit, parts } = transaction.refusal();
  if (parts === 0) return code;
  for (let part = 0; part < parts; part++) {
    const partCode = part < culprit ? Code.Ok : part === culprit ? code : Code.RuntimeInconsistency;
    result.int(Op.error).bool(false).int(partCode).int(partCode);
  }
  result.int(-1).bool(true).int(-1);
  return Code.Ok;
}
