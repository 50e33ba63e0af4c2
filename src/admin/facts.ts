/** Small answers that a four-letter word and an HTTP command share. The fields have ZooKeeper's JSON names. */
import os from "node:os";
import { formatAddress } from "../contracts/membership-text.ts";
import type { ConnectionReport, TrafficReport } from "../frontend/reports.ts";
import { operationOf } from "../protocol/operations.ts";
import type { Monitor } from "./monitor.ts";
import { average, type Totals } from "./summary.ts";

/** Monitors read the least and the most as whole numbers. */
function latencies({ minLatency, maxLatency, totalLatency, answered }: TrafficReport) {
  return {
    min_latency: Math.floor(minLatency),
    avg_latency: average(totalLatency, answered),
    max_latency: Math.ceil(maxLatency),
  };
}

export function serverStats({ replica, uptime }: Monitor) {
  const { clients, zxid } = replica.report();
  return {
    packets_sent: clients.traffic.sent,
    packets_received: clients.traffic.received,
    ...latencies(clients.traffic),
    outstanding_requests: clients.outstanding,
    num_alive_client_connections: clients.connections,
    last_processed_zxid: zxid,
    server_state: replica.role,
    uptime,
  };
}

export function watchSummary({ replica }: Monitor) {
  const { connections, paths, watches } = replica.listings.watches.summary();
  return { num_connections: connections, num_paths: paths, num_total_watches: watches };
}

export function proposalStats({ recorder }: Monitor) {
  return sizeStats(recorder.proposalSizes);
}

export function sizeStats({ count, last, min, max }: Totals) {
  const orNone = (size: number): number => (count === 0 ? -1 : size);
  return { last_buffer_size: orNone(last), min_buffer_size: orNone(min), max_buffer_size: orNone(max) };
}

export function briefConnection({ address, port, isPaused, queued, traffic }: ConnectionReport) {
  return {
    remote_socket_address: formatAddress({ host: address, port }),
    interest_ops: isPaused ? 0 : 1,
    outstanding_requests: queued,
    packets_received: traffic.received,
    packets_sent: traffic.sent,
  };
}

export function fullConnection(connection: ConnectionReport) {
  const { traffic, lastOp } = connection;
  const latency = latencies(traffic);
  return {
    ...briefConnection(connection),
    session_id: connection.session,
    last_operation: operationOf(lastOp).label,
    established: connection.connectedAt,
    session_timeout: connection.timeout,
    last_cxid: connection.lastXid,
    // It is not kept, and this is what ZooKeeper shows where it has none.
    last_zxid: -1n,
    last_response_time: Math.round(connection.arrivedAt + traffic.lastLatency),
    last_latency: Math.round(traffic.lastLatency),
    ...latency,
    avg_latency: Math.round(latency.avg_latency.value),
  };
}

/** Refresh `disk.folders` first. */
export function folderSizes({ disk }: Monitor) {
  const folders = disk.folders.latest;
  return { datadir_size: folders?.data.bytes ?? -1, logdir_size: folders?.log.bytes ?? -1 };
}

export function configuration({ config, clientPort }: Monitor) {
  const { replica } = config;
  return {
    client_port: clientPort() ?? -1,
    data_dir: config.dataFolder,
    data_log_dir: config.logFolder,
    tick_time: replica.tickTime,
    max_client_cnxns: replica.maxClientCnxns,
    min_session_timeout: replica.minSessionTimeout,
    max_session_timeout: replica.maxSessionTimeout,
    server_id: replica.serverId,
    client_port_listen_backlog: config.listenBacklog,
  };
}

/** What ZooKeeper shows for a property that is not set. */
const UNKNOWN = "<NA>";
const JAVA_PROPERTIES = ["version", "vendor", "home", "class.path", "library.path", "io.tmpdir", "compiler"];

export function environment({ version }: Monitor): Record<string, string> {
  const megabytes = (bytes: number): string => `${Math.round(bytes / 2 ** 20)}MB`;
  return {
    "zookeeper.version": version,
    "host.name": os.hostname(),
    "node.version": process.versions.node,
    ...Object.fromEntries(JAVA_PROPERTIES.map((name) => [`java.${name}`, UNKNOWN])),
    "os.name": os.type(),
    "os.arch": os.arch(),
    "os.version": os.release(),
    "user.name": orUnknown(() => os.userInfo().username),
    "user.home": orUnknown(os.homedir),
    "user.dir": orUnknown(process.cwd),
    "os.memory.free": megabytes(os.freemem()),
    "os.memory.max": megabytes(os.totalmem()),
    "os.memory.total": megabytes(os.totalmem()),
  };
}

/** A container's user may have no name, and the working folder may have been deleted. */
function orUnknown(ask: () => string): string {
  try {
    return ask();
  } catch {
    return UNKNOWN;
  }
}
