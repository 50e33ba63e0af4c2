import type { Authority } from "../auth/authority.ts";
import { Code, Op } from "../protocol/codes.ts";
import { MalformedError, type Reader } from "../protocol/jute.ts";
import { byOpcode, type OperationsOfKind, operationOf } from "../protocol/operations.ts";
import type { Database } from "../state/database.ts";
import { ANSWERED_LATER, Call, type Handler } from "./call.ts";
import type { Connection } from "./connection.ts";
import { type Connections, EARLY_FLUSH_BYTES } from "./connections.ts";
import type { Serving } from "./serving.ts";

export type Handlers = Record<OperationsOfKind<"read" | "local">, Handler>;

/** Answers the requests that change nothing, as ZooKeeper's FinalRequestProcessor does. */
export class Responder {
  private readonly handlers: ReadonlyMap<number, Handler>;
  private readonly call: Call;

  constructor(
    handlers: Handlers,
    database: Pick<Database, "tree">,
    authority: Authority,
    private readonly serving: Serving,
    private readonly connections: Connections,
    pulse: () => void,
  ) {
    this.handlers = byOpcode(handlers);
    this.call = new Call(database, authority, pulse);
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

  private handlerFor(op: number): Handler | undefined {
    const needsLeader = this.serving.mode === "readOnly" && (operationOf(op).kind === "write" || op === Op.sync);
    return needsLeader ? () => (op === Op.closeSession ? Code.Ok : Code.NotReadOnly) : this.handlers.get(op);
  }
}
