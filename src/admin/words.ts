/** The four-letter words, in the text that ZooKeeper's monitors parse. */

import type { Groups } from "../base/iterables.ts";
import { printable } from "../base/printable.ts";
import { formatMembership } from "../contracts/membership-text.ts";
import type { ConnectionReport } from "../frontend/reports.ts";
import { hex } from "../protocol/zxid.ts";
import type { DiskReading } from "./disk-figures.ts";
import * as facts from "./facts.ts";
import type { AdminContext } from "./http/command.ts";
import { monitorValues } from "./metrics.ts";
import { type Monitor, NOT_SERVING } from "./monitor.ts";

type Lines = Iterable<string>;

/** These are answered in any state, and without a line end. */
const BARE_WORDS: Record<string, (monitor: Monitor, argument?: bigint) => string> = {
  ruok: () => "imok",
  isro: ({ replica, answers }) => (replica.serving ? "rw" : answers ? "ro" : "null"),
  gtmk: ({ traceMask }) => `${traceMask}`,
  stmk(monitor, mask) {
    monitor.traceMask = mask ?? monitor.traceMask;
    return `${monitor.traceMask}`;
  },
};

const WORDS: Record<string, (monitor: Monitor) => Lines> = {
  srvr: (monitor) => status(monitor, []),
  stat: (monitor) => status(monitor, clients(monitor)),
  mntr: (monitor) => Object.entries(monitorValues(monitor)).map(([name, value]) => `zk_${name}\t${value}`),
  conf: configurationLines,
  envi: (monitor) => ["Environment:", ...assignments(facts.environment(monitor))],
  dirs: (monitor) => Object.entries(facts.folderSizes(monitor)).map(([name, size]) => `${name}: ${size}`),
  hash({ replica }) {
    const { zxid, tree } = replica.report();
    return [`${zxid.toString(16)}: ${tree.digest >>> 0}`];
  },
  dump,
  *cons({ replica }) {
    for (const connection of replica.listings.connections()) yield describe(connection, connection.session !== 0n);
    yield "";
  },
  crst(monitor) {
    monitor.resetConnectionStats();
    return ["Connection stats reset."];
  },
  srst(monitor) {
    monitor.resetServerStats();
    return ["Server stats reset."];
  },
  wchs(monitor) {
    const { num_connections, num_paths, num_total_watches } = facts.watchSummary(monitor);
    return [`${num_connections} connections watching ${num_paths} paths`, `Total watches:${num_total_watches}`];
  },
  *wchc({ replica }) {
    yield* outline(replica.listings.watches.bySession(), hex, printable);
    yield "";
  },
  *wchp({ replica }) {
    yield* outline(replica.listings.watches.byPath(), printable, hex);
    yield "";
  },
};

const DISK_READINGS: Record<string, DiskReading | undefined> = { mntr: "usage", conf: "folders", dirs: "folders" };

/** It calls back at once, unless the word has to ask the disk. A word that is not known gets an empty answer. */
export function answerWord(
  { monitor, enter }: Pick<AdminContext, "monitor" | "enter">,
  word: string,
  argument: bigint | undefined,
  tell: (pieces: Iterable<string>) => void,
): void {
  const pieces = piecesOf(monitor, word, argument);
  const reading = monitor.config.admin.words.has(word) && monitor.answers && DISK_READINGS[word];
  if (reading) void monitor.disk[reading].refresh().then(() => enter(() => tell(pieces)));
  else tell(pieces);
}

function* piecesOf(monitor: Monitor, word: string, argument?: bigint): Generator<string> {
  if (!(word in BARE_WORDS || word in WORDS)) return;
  if (!monitor.config.admin.words.has(word)) yield `${word} is not executed because it is not in the whitelist.\n`;
  else if (word in BARE_WORDS) yield BARE_WORDS[word](monitor, argument);
  else if (!monitor.answers && word !== "envi") yield `${NOT_SERVING}\n${printable(monitor.whyNotServing)}\n`;
  else {
    try {
      for (const line of WORDS[word](monitor)) yield `${line}\n`;
    } catch (error) {
      // The system may refuse a look at a folder, say for want of descriptors. That is no reason to stop serving.
      if (!(error as NodeJS.ErrnoException).syscall) throw error;
      yield `${word} failed: ${printable((error as Error).message)}\n`;
    }
  }
}

function* status(monitor: Monitor, middle: Lines): Lines {
  const { role } = monitor.replica;
  yield `Zookeeper version: ${monitor.version}`;
  if (role === "read-only") yield "READ-ONLY mode; serving only read-only clients";
  yield* middle;
  const stats = facts.serverStats(monitor);
  yield `Latency min/avg/max: ${stats.min_latency}/${stats.avg_latency}/${stats.max_latency}`;
  yield `Received: ${stats.packets_received}`;
  yield `Sent: ${stats.packets_sent}`;
  yield `Connections: ${stats.num_alive_client_connections}`;
  yield `Outstanding: ${stats.outstanding_requests}`;
  yield `Zxid: ${hex(stats.last_processed_zxid)}`;
  yield `Mode: ${stats.server_state}`;
  yield `Node count: ${monitor.nodeCount}`;
  const { standby } = monitor.replica.report();
  if (standby) {
    yield `ZooKeeper in charge: this is a ${standby.isTrial ? "trial" : "standby"}`;
    yield `Digests compared/differed: ${standby.comparisons}/${standby.differences}`;
  }
  if (role === "leader") yield `Proposal sizes last/min/max: ${Object.values(facts.proposalStats(monitor)).join("/")}`;
  if (role === "read-only") yield printable(`Not serving writes, because ${monitor.replica.whyNotServing()}`);
}

function* clients({ replica }: Monitor): Lines {
  yield "Clients:";
  for (const connection of replica.listings.connections()) yield describe(connection, false);
  yield "";
}

function describe(connection: ConnectionReport, withSession: boolean): string {
  const info = facts.fullConnection(connection);
  const traffic = { queued: info.outstanding_requests, recved: info.packets_received, sent: info.packets_sent };
  const session = withSession && {
    sid: hex(info.session_id),
    lop: info.last_operation,
    est: info.established,
    to: info.session_timeout,
    lcxid: hex(BigInt(info.last_cxid)),
    lzxid: hex(info.last_zxid),
    lresp: info.last_response_time,
    llat: info.last_latency,
    minlat: info.min_latency,
    avglat: info.avg_latency,
    maxlat: info.max_latency,
  };
  return ` /${info.remote_socket_address}[${info.interest_ops}](${assignments({ ...traffic, ...session }).join(",")})`;
}

export function* configurationLines(monitor: Monitor): Lines {
  const { config, replica, self } = monitor;
  const settings = facts.configuration(monitor);
  const sizes = facts.folderSizes(monitor);
  yield* assignments({
    clientPort: settings.client_port,
    secureClientPort: config.security.secureClient?.port ?? -1,
    dataDir: settings.data_dir,
    dataDirSize: sizes.datadir_size,
    dataLogDir: settings.data_log_dir,
    dataLogSize: sizes.logdir_size,
    tickTime: settings.tick_time,
    maxClientCnxns: settings.max_client_cnxns,
    minSessionTimeout: settings.min_session_timeout,
    maxSessionTimeout: settings.max_session_timeout,
    clientPortListenBacklog: settings.client_port_listen_backlog,
    serverId: settings.server_id,
  });
  if (config.standalone) return;
  yield* assignments({
    initLimit: config.replica.initLimit,
    syncLimit: config.replica.syncLimit,
    electionAlg: 3,
    electionPort: self.addresses.map(({ electionPort }) => electionPort).join("|"),
    quorumPort: self.addresses.map(({ quorumPort }) => quorumPort).join("|"),
    peerType: self.role === "observer" ? 1 : 0,
  });
  yield "membership: ";
  yield* formatMembership(replica.report().membership).split("\n").map(printable);
}

function* dump({ replica }: Monitor): Lines {
  const { clients, isLeading, tree } = replica.report();
  yield "SessionTracker dump:";
  if (isLeading) {
    const sets = replica.listings.sessionsByExpiry();
    yield `Session Sets (${sets.length})/(${sets.reduce((sum, [, ids]) => sum + ids.length, 0)}):`;
    for (const [time, ids] of sets) {
      yield `${ids.length} expire at ${javaDate(time)}:`;
      for (const id of ids) yield `\t${hex(id)}`;
    }
  } else {
    yield `Global Sessions(${tree.sessions}):`;
    for (const { id, timeout } of replica.listings.sessions()) yield `${hex(id)}\t${timeout}ms`;
  }
  const { count, groups } = replica.listings.ephemeralsBySession();
  yield "ephemeral nodes dump:";
  yield `Sessions with Ephemerals (${count}):`;
  yield* outline(groups, (id) => `${hex(id)}:`, printable);
  yield "Connections dump:";
  yield `Connections Sets (1)/(${clients.connections}):`;
  for (const connection of replica.listings.connections()) {
    yield `\tip: /${facts.briefConnection(connection).remote_socket_address} sessionId: ${hex(connection.session)}`;
  }
}

function* outline<Key, Item>(
  groups: Groups<Key, Item>,
  heading: (key: Key) => string,
  entry: (item: Item) => string,
): Lines {
  for (const [key, items] of groups) {
    yield heading(key);
    for (const item of items) yield `\t${entry(item)}`;
  }
}

function assignments(values: object): string[] {
  return Object.entries(values).map(([name, value]) => printable(`${name}=${value}`));
}

function javaDate(time: number): string {
  const [weekday, day, month, year, clock] = new Date(time).toUTCString().split(/,? /);
  return `${weekday} ${month} ${day} ${clock} UTC ${year}`;
}
