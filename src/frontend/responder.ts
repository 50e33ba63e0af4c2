import type { Authority } from "../auth/authority.ts";
import { Code, Op } from "../protocol/codes.ts";
import { MalformedError, type Reader } from "../protocol/jute.ts";
import { byOpcode, type OperationsOfKind, operationOf } from "../protocol/operations.ts";
import type { Database } from "../state/database.ts";
import { Field, NO_NODE } from "../tree/nodes.ts";
import { ANSWERED_LATER, Call, type Handler } from "./call.ts";
import type { Connection } from "./connection.ts";
import { type Connections, EARLY_FLUSH_BYTES } from "./connections.ts";
import type { Serving } from "./serving.ts";

/** A connection is not read while this much output is waiting for it, or is set aside for its queued reads. */
export const OUTPUT_LIMIT_BYTES = 1024 * 1024;
const SMALL_REPLY_BYTES = 256;
const NAME_BYTES = 64;
const UNKNOWN_REPLY_BYTES = OUTPUT_LIMIT_BYTES / 4;

export type Handlers = Record<OperationsOfKind<"read" | "local">, Handler>;

/** Answers the requests that change nothing, as ZooKeeper's FinalRequestProcessor does. */
export class Responder {
  private readonly handlers: ReadonlyMap<number, Handler>;
  private readonly call: Call;

  constructor(
    handlers: Handlers,
    private readonly database: Pick<Database, "tree">,
    authority: Authority,
    private readonly serving: Serving,
    private readonly connections: Connections,
  ) {
    this.handlers = byOpcode(handlers);
    this.call = new Call(database, authority);
  }

  answer(connection: Connection, xid: number, op: number, body: Reader, latency: number): void {
    const { call, connections } = this;
    const handler = this.handlerFor(op);
    call.begin(connection, xid, body);
    let code: number = Code.Unimplemented;
    try {
      if (handler) code = handler(call);
    } catch (error) {
      if (!(error instanceof MalformedError)) throw error;
      code = Code.MarshallingError;
    }
    if (code === ANSWERED_LATER) return;
    call.finish(code);
    connection.output.countAnswer(xid, op, latency);
    if (!handler) connections.drop(connection, `it sent the unknown opcode ${op}`);
    else if (op === Op.closeSession) connections.close(connection);
    else if (connection.output.backlog > EARLY_FLUSH_BYTES) connections.checkBacklog(connection);
  }

  /** A queued read may have to be answered whether or not the client is reading, so room is set aside for it. */
  expectedReplyBytes(op: number, body: Reader, largestWrite: number): number {
    if (op === Op.exists || op === Op.ping || op === Op.sync) return SMALL_REPLY_BYTES;
    if (op === Op.multiRead) return OUTPUT_LIMIT_BYTES;
    const length = body.remaining >= 4 ? body.view.getInt32(body.offset) : -1;
    const hasPath = op === Op.getData || op === Op.getChildren || op === Op.getChildren2;
    if (!hasPath || length < 0 || length > body.remaining - 4) return UNKNOWN_REPLY_BYTES;
    const { nodes } = this.database.tree;
    const node = nodes.find(body.view, body.offset + 4, length);
    if (node === NO_NODE) return SMALL_REPLY_BYTES + largestWrite;
    const size = op === Op.getData ? nodes.dataSize(node) : nodes.get(node, Field.numChildren) * NAME_BYTES;
    return SMALL_REPLY_BYTES + Math.max(size, largestWrite);
  }

  private handlerFor(op: number): Handler | undefined {
    const needsLeader = this.serving.mode === "readOnly" && (operationOf(op).kind === "write" || op === Op.sync);
    return needsLeader ? () => (op === Op.closeSession ? Code.Ok : Code.NotReadOnly) : this.handlers.get(op);
  }
}
