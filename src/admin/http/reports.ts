/** The commands that are open to all, under ZooKeeper's names and with its fields. */
import { mapped } from "../../base/iterables.ts";
import { type Member, votersOf } from "../../contracts/membership.ts";
import { formatAddress } from "../../contracts/membership-text.ts";
import { counterOf, epochOf, hex } from "../../protocol/zxid.ts";
import type { DiskReading } from "../disk-figures.ts";
import * as facts from "../facts.ts";
import { monitorValues } from "../metrics.ts";
import type { Monitor } from "../monitor.ts";
import { configurationLines } from "../words.ts";
import type { Command } from "./command.ts";
import { Fields } from "./json.ts";

function report(names: string, run: (monitor: Monitor) => object, always = false): Command {
  return { names: names.split(" "), always, run: ({ monitor }) => run(monitor) };
}

function diskReport(names: string, needs: DiskReading, run: (monitor: Monitor) => object, always = false): Command {
  return { ...report(names, run, always), needs };
}

export const REPORTS: readonly Command[] = [
  report("configuration conf config", facts.configuration),
  report("connections cons", ({ replica }) => ({
    connections: mapped(replica.listings.connections(), facts.fullConnection),
    secure_connections: [],
  })),
  diskReport("dirs", "folders", facts.folderSizes),
  report("dump", ({ replica }) => ({
    expiry_time_to_session_ids: new Fields(replica.listings.sessionsByExpiry()),
    session_id_to_ephemeral_paths: new Fields(replica.listings.ephemeralsBySession().groups),
  })),
  report("environment env envi", facts.environment, true),
  report("get_trace_mask gtmk", ({ traceMask }) => ({ tracemask: traceMask }), true),
  report("hash", ({ replica }) => {
    const { zxid, tree } = replica.report();
    return { digests: [{ zxid, digest: tree.digest >>> 0 }] };
  }),
  // ZooKeeper shows the file itself here, and all -D options under system_properties. Both may hold passwords.
  diskReport("initial_configuration icfg", "folders", (monitor) => ({
    initial_configuration: [...configurationLines(monitor), ""].join("\n"),
  })),
  report("system_properties sysp", facts.environment, true),
  report("is_read_only isro", ({ replica }) => ({ read_only: replica.role === "read-only" })),
  diskReport("last_snapshot lsnp", "folders", lastSnapshot),
  report("leader lead", leader),
  diskReport("monitor mntr", "usage", monitorValues, true),
  report("observers obsr", ({ replica }) => {
    const observers = replica.report().learners.filter(({ role, synced }) => role === "observer" && synced);
    return { synced_observers: observers.length, observers: observers.map(({ id, lag }) => ({ sid: id, lag })) };
  }),
  report("ruok", () => ({})),
  diskReport("server_stats srvr", "folders", serverStats),
  report("set_trace_mask stmk", () => ({ error: "Zabra traces nothing. See --log-level." }), true),
  diskReport("stats stat", "folders", (monitor) => ({
    ...serverStats(monitor),
    connections: mapped(monitor.replica.listings.connections(), facts.briefConnection),
    secure_connections: [],
  })),
  report("voting_view", ({ replica, config }) => {
    const voters = config.standalone ? [] : votersOf(replica.report().membership);
    return { current_config: new Fields(voters.map((member) => [member.id, addressesOf(member)])) };
  }),
  report("watch_summary wchs", facts.watchSummary),
  report("watches wchc", ({ replica }) => ({
    session_id_to_watched_paths: new Fields(replica.listings.watches.bySession()),
  })),
  report("watches_by_path wchp", ({ replica }) => ({
    path_to_session_ids: new Fields(replica.listings.watches.byPath()),
  })),
  report("zabstate", zabState, true),
];

function serverStats(monitor: Monitor): object {
  const { role } = monitor.replica;
  const { datadir_size, logdir_size } = facts.folderSizes(monitor);
  return {
    version: monitor.version,
    read_only: role === "read-only",
    server_stats: { ...facts.serverStats(monitor), data_dir_size: datadir_size, log_dir_size: logdir_size },
    ...(role === "leader" && { proposal_stats: facts.proposalStats(monitor) }),
    node_count: monitor.nodeCount,
  };
}

function lastSnapshot({ replica, disk }: Monitor): object {
  const file = replica.report().newestSnapshot?.file;
  const modifiedAt = file && disk.folders.latest?.data.modifiedAt.get(file.name);
  return {
    zxid: hex(file?.zxid ?? -1n).slice(2),
    timestamp: modifiedAt === undefined ? -1 : Math.floor(modifiedAt / 1000),
  };
}

function leader({ replica, config }: Monitor): object {
  const member = replica.report().leader;
  if (config.standalone || !replica.serving || !member) return { error: "server is not initialized" };
  const hosts = member.addresses.map(({ host }) => host);
  return { is_leader: replica.role === "leader", leader_id: member.id, leader_ip: hosts.join("|") };
}

function addressesOf({ addresses, client, role }: Member) {
  return {
    server_addresses: addresses.map(({ host, quorumPort }) => formatAddress({ host, port: quorumPort })),
    election_addresses: addresses.map(({ host, electionPort }) => formatAddress({ host, port: electionPort })),
    client_address: client ? formatAddress(client) : "",
    learner_type: role,
  };
}

function zabState({ replica, config, self }: Monitor): object {
  if (config.standalone) return { voting: false, zabstate: "" };
  const { zxid, isVoter } = replica.report();
  const addresses = addressesOf({ ...self, client: self.client ?? config.client });
  const several = (all: string[], kind: "quorumPort" | "electionPort") => ({
    empty: false,
    one: all[0],
    all_addresses: all,
    all_ports: self.addresses.map((address) => address[kind]),
    all_host_strings: self.addresses.map(({ host }) => host),
  });
  return {
    myid: self.id,
    is_leader: replica.role === "leader",
    quorum_address: several(addresses.server_addresses, "quorumPort"),
    election_address: several(addresses.election_addresses, "electionPort"),
    client_address: addresses.client_address,
    voting: isVoter,
    last_zxid: hex(zxid),
    zab_epoch: epochOf(zxid),
    zab_counter: counterOf(zxid),
    zabstate: replica.serving ? "broadcast" : replica.report().leader ? "synchronization" : "election",
  };
}
