import type { Authority } from "../auth/authority.ts";
import type { Host } from "../contracts/host.ts";
import { Code, Op } from "../protocol/codes.ts";
import { MalformedError, type Reader } from "../protocol/jute.ts";
import { byOpcode, type OpcodeMap, type OperationsOfKind, operationOf } from "../protocol/operations.ts";
import type { Database } from "../state/database.ts";
import { ANSWERED_LATER, Call, type Handler } from "./call.ts";
import type { Connection } from "./connection.ts";
import { type Connections, EARLY_FLUSH_BYTES } from "./connections.ts";
import type { Activity } from "./extensions/control/activity.ts";
import type { Serving } from "./serving.ts";

export type Handlers = Record<OperationsOfKind<"read" | "local">, Handler>;

const NODE_READS = new Set<number>([
  Op.getData,
  Op.exists,
  Op.getChildren,
  Op.getChildren2,
  Op.filteredList,
  Op.getACL,
]);

/** Answers the requests that change nothing, as ZooKeeper's FinalRequestProcessor does. */
export class Responder {
  private readonly handlers: OpcodeMap<Handler>;
  private readonly call: Call;

  constructor(
    handlers: Handlers,
    database: Pick<Database, "tree">,
    authority: Authority,
    private readonly serving: Serving,
    private readonly connections: Connections,
    pulse: () => void,
    private readonly host: Pick<Host, "clock" | "meter">,
    private readonly activity: Activity,
  ) {
    this.handlers = byOpcode(handlers);
    this.call = new Call(database, authority, pulse, serving);
  }

  answer(connection: Connection, xid: number, op: number, body: Reader, latency: number): void {
    const { call, connections } = this;
    const handler = this.handlerFor(op);
    const start = body.offset;
    call.begin(connection, xid, body);
    let code: number = Code.Unimplemented;
    try {
      if (handler) code = handler(call);
    } catch (error) {
      if (!(error instanceof MalformedError)) throw error;
      code = Code.MarshallingError;
    }
    if (code === ANSWERED_LATER) return;
    if (this.activity.wantsNext()) this.activity.answered(connection, op, body, start, code, call.replyBytes);
    call.finish(code);
    connection.output.countAnswer(xid, op, latency);
    if (this.host.meter?.wantsRead()) this.measure(op, code, latency);
    if (!handler) connections.drop(connection, `it sent the unknown opcode ${op}`);
    else if (op === Op.closeSession) connections.close(connection);
    else if (connection.output.backlog > EARLY_FLUSH_BYTES) connections.checkBacklog(connection);
  }

  /** The latency that is passed in ends where the connection's turn began, so it lacks the time of the answers. */
  private measure(op: number, code: number, latency: number): void {
    const { call, host } = this;
    const path = code === Code.Ok && NODE_READS.has(op) ? call.path : "";
    host.meter?.read(Math.max(latency, host.clock.now() - call.connection.arrivedAt), call.replyBytes, path);
  }

  private handlerFor(op: number): Handler | undefined {
    const needsLeader = this.serving.mode === "readOnly" && (operationOf(op).kind === "write" || op === Op.sync);
    return needsLeader ? () => (op === Op.closeSession ? Code.Ok : Code.NotReadOnly) : this.handlers.get(op);
  }
}
