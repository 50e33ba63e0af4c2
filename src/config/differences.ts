/** What a server will do otherwise than ZooKeeper does with the same zoo.cfg. docs/compatibility.md has the whole list. */
import { formatAddress } from "../contracts/membership-text.ts";
import type { Config } from "./config.ts";
import { describeBudget } from "./memory.ts";

export function differencesOf(config: Config): string[] {
  const notes = [ofReplica, ofMonitoring, ofSecurity, ofIdleSettings].flatMap((part) => part(config));
  return notes.filter((note) => typeof note === "string");
}

type Notes = (string | false | undefined)[];

function ofReplica({ replica, standalone, memory, purgesUnasked }: Config): Notes {
  const { leaderTimeout, syncLimit, tickTime, snapRetainCount } = replica;
  return [
    !standalone &&
      leaderTimeout < syncLimit * tickTime &&
      `A silent leader is given up after ${leaderTimeout} ms, where ZooKeeper waits ${syncLimit * tickTime} ms. ` +
        "If the network or the machines stall for longer, raise zabra.leaderTimeout.",
    !standalone && "A server whose data is emptied or damaged has no vote until it has caught up.",
    standalone && "Zxids enter a new epoch at each start, where a standalone ZooKeeper stays in one.",
    purgesUnasked &&
      `All but the last ${snapRetainCount} snapshots are purged, with their logs. ` +
        "To keep everything, as ZooKeeper does with this file, set autopurge.purgeInterval=0.",
    memory.source !== "zabra.memoryBudget" && `${describeBudget(memory, replica.maxTreeBytes)}.`,
    !replica.zooKeeperPasswords &&
      "Sessions that are opened on Zabra will expire if you move back, unless you set zabra.zooKeeperPasswords=true.",
  ];
}

function ofMonitoring({ admin, audit, auditFile }: Config): Notes {
  const { address, commandUrl: url } = admin;
  return [
    address &&
      `The admin port, ${formatAddress(address)}, also answers /healthz, /readyz and /metrics without a login. ` +
        `${url}/stat_reset and ${url}/connection_stat_reset need one, and ${url}/restore is refused.`,
    address &&
      `A caller with every permission on / may move the leader with ${url}/hand_over` +
        (admin.snapshotEnabled ? `, and fetch the tree, in Zabra's format, with ${url}/snapshot.` : "."),
    (address || admin.metricsAddress || admin.words.has("mntr")) &&
      "The metrics lack those of the JVM and of ZooKeeper's queues, caches and throttlers. Under load, latencies are sampled.",
    "There is no JMX. The log goes to standard output in Zabra's words, whatever logback.xml or log4j.properties say.",
    audit && auditFile === undefined && "Audit lines go to that log, unless zabra.audit.file names a file for them.",
  ];
}

function ofSecurity({ security, standalone }: Config): Notes {
  const { sslQuorum, quorumTls, clientTls, secureClient, clientPortUnification, peerSasl } = security;
  return [
    !standalone &&
      sslQuorum &&
      quorumTls.checksServerHost &&
      "A peer's certificate must be for the host in its server line, or be one that all servers share, " +
        "whatever fips-mode says. Reverse DNS counts only with ssl.quorum.allowReverseDnsLookup=true.",
    (secureClient || clientPortUnification) &&
      !clientTls.cipherSuites &&
      "Clients need TLS 1.2 or later, and a suite with forward secrecy unless ssl.ciphersuites names another.",
    peerSasl &&
      !peerSasl.requiresLogin &&
      "A peer whose login fails is refused, though quorum.auth.serverRequireSasl is off.",
  ];
}

function ofIdleSettings({ idleSettings }: Config): Notes {
  const value = (key: string): string | undefined =>
    [...idleSettings].find(([given]) => given.toLowerCase() === key.toLowerCase())?.[1].toLowerCase();
  return [
    idleSettings.size > 0 && `These have no effect: ${[...idleSettings.keys()].join(", ")}.`,
    value("localSessionsEnabled") === "true" &&
      "There are no local sessions, so opening one is a write. Those that ZooKeeper has not stored expire in the move.",
    value("observerMasterPort") !== undefined && "Observers learn from the leader, and not from followers.",
    value("syncEnabled") === "false" && "Observers keep a log on disk.",
    value("digest.enabled") === "false" && "Servers compare their trees, and one that differs from the quorum stops.",
  ];
}
