/** What monitoring is told of clients. */
import type { Connection } from "./connection.ts";
import type { Traffic } from "./traffic.ts";

export type TrafficReport = Readonly<Omit<Traffic, `count${string}` | "reset">>;

export interface ClientsReport {
  readonly connections: number;
  /** Connections that were turned away at a limit. */
  readonly refused: number;
  readonly watches: number;
  /** Writes that have been forwarded and not yet applied. */
  readonly outstanding: number;
  readonly traffic: TrafficReport;
}

export interface ConnectionReport
  extends Pick<Readonly<Connection>, "session" | "timeout" | "isPaused" | "connectedAt" | "arrivedAt"> {
  readonly address: string;
  readonly port: number;
  readonly queued: number;
  readonly lastOp: number;
  readonly lastXid: number;
  readonly traffic: TrafficReport;
}

export function reportConnection(connection: Connection, queued: number): ConnectionReport {
  const { session, timeout, isPaused, connectedAt, arrivedAt } = connection;
  const { address, port } = connection.link;
  const { lastOp, lastXid, traffic } = connection.output;
  return { address, port, session, timeout, isPaused, connectedAt, arrivedAt, queued, lastOp, lastXid, traffic };
}
