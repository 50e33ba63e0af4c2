/** Mistakes that a server would start with: in one configuration, and between those of several servers. */
import { type Address, type Member, votersOf } from "../contracts/membership.ts";
import { formatMember, formatMembership, isLoopback, isWildcard } from "../contracts/membership-text.ts";
import type { Config } from "./config.ts";

export interface Finding {
  /** A note tells of something that ZooKeeper does otherwise, and is no mistake. */
  readonly level: "error" | "warning" | "note";
  readonly message: string;
}

export interface CheckedFile {
  readonly name: string;
  readonly config: Config;
  /** False when the file was read away from its server, under a guessed id. */
  readonly idKnown: boolean;
}

const error = (message: string): Finding => ({ level: "error", message });
const warning = (message: string): Finding => ({ level: "warning", message });

/** What all servers must agree on, and what they should. */
const SHARED: readonly [what: string, level: Finding["level"], (config: Config) => unknown][] = [
  ["the participants", "error", ({ replica }) => idsOf(votersOf(replica.membership))],
  ["the observers", "warning", ({ replica }) => idsOf(replica.membership.members.filter(isObserver))],
  ["groups and weights", "error", ({ replica }) => formatMembership(replica.membership).match(/^(group|weight).*/gm)],
  ["reconfigEnabled", "error", ({ replica }) => replica.reconfigEnabled],
  ["extendedTypesEnabled", "error", ({ replica }) => replica.extendedTypesEnabled],
  ["skipACL", "error", ({ security }) => security.skipAcl],
  ["the super user's digest", "warning", ({ security }) => (security.superDigest ? "one" : "")],
  ["the schemes for logins", "warning", ({ security }) => security.schemes.toSorted()],
  ["the schemes that are enforced", "warning", ({ security }) => security.requiredSchemes.toSorted()],
  ["DigestAuthenticationProvider.digestAlg", "error", ({ security }) => security.digestAlgorithm],
  ["tickTime", "warning", ({ replica }) => replica.tickTime],
  ["initLimit", "warning", ({ replica }) => replica.initLimit],
  ["syncLimit", "warning", ({ replica }) => replica.syncLimit],
  ["minSessionTimeout", "warning", ({ replica }) => replica.minSessionTimeout],
  ["maxSessionTimeout", "warning", ({ replica }) => replica.maxSessionTimeout],
  ["jute.maxbuffer", "warning", ({ replica }) => replica.maxRequestBytes],
  ["enforceQuota", "warning", ({ replica }) => replica.enforceQuota],
  ["zabra.quotaAllowsShrinking", "warning", ({ replica }) => replica.quotaAllowsShrinking],
  ["zabra.zooKeeperPasswords", "warning", ({ replica }) => replica.zooKeeperPasswords],
  ["zabra.heartbeatInterval", "warning", ({ replica }) => replica.heartbeatInterval],
  ["zabra.leaderTimeout", "warning", ({ replica }) => replica.leaderTimeout],
];

const isObserver = ({ role }: Member) => role === "observer";
const idsOf = (members: readonly Member[]) => members.map(({ id }) => id).join(",");
const hostsOf = (members: readonly Member[]) => members.flatMap(({ addresses }) => addresses.map(({ host }) => host));

export function checkAlone({ name, config, idKnown }: CheckedFile): Finding[] {
  const findings = config.warnings.map((message) => (config.lostOptions.includes(message) ? error : warning)(message));
  const { membership, serverId } = config.replica;
  const voters = votersOf(membership).length;
  if (voters % 2 === 0 && membership.groups.size === 0) {
    findings.push(warning(`${name}: ${voters} participants survive no more failures than ${voters - 1} would`));
  }
  const wildcards = membership.members.filter((member) => hostsOf([member]).some(isWildcard));
  const remote = hostsOf(membership.members).some((host) => !isLoopback(host) && !isWildcard(host));
  for (const { id } of wildcards.filter((member) => remote && member.id !== serverId)) {
    findings.push(error(`${name}: server.${id} has a wildcard address, which is right only in that server's own file`));
  }
  for (const member of membership.members.filter((one) => remote && hostsOf([one]).every(isLoopback))) {
    findings.push(warning(`${name}: server.${member.id} has a loopback address, while others are on other machines`));
  }
  for (const dir of new Set([config.dataDir, config.dataLogDir])) {
    if (/^\/(var\/)?tmp\//.test(`${dir}/`)) findings.push(warning(`${name}: the system may clear ${dir} by itself`));
  }
  if (idKnown) findings.push(...clashes(portsOf({ name, config, idKnown })));
  return findings;
}

export function checkTogether(files: readonly CheckedFile[]): Finding[] {
  const findings: Finding[] = [];
  const disagree = (what: string, level: Finding["level"], pick: (config: Config) => unknown) => {
    const values = files.map(({ name, config }) => ({ name, value: pick(config) }));
    const stated = values.filter(({ value }) => value !== undefined);
    if (new Set(stated.map(({ value }) => String(value))).size < 2) return;
    const each = stated.map(({ name, value }) => `${name} has ${String(value ?? "") || "none"}`);
    findings.push({ level, message: `The files disagree on ${what}: ${each.join("; ")}` });
  };
  for (const [what, level, pick] of SHARED) disagree(what, level, pick);
  // Only a warning: behind NAT or a proxy, each server has its own view of the others.
  for (const id of new Set(files.flatMap(({ config }) => config.replica.membership.members.map((one) => one.id)))) {
    disagree(`the address of server ${id}`, "warning", (config) => peerAddressOf(config, id));
  }
  for (const [first, second] of pairsOf(files)) findings.push(...obstacles(first, second), ...obstacles(second, first));

  const identified = files.filter(({ idKnown }) => idKnown);
  for (const [first, second] of pairsOf(identified)) {
    const id = first.config.replica.serverId;
    if (id === second.config.replica.serverId) {
      findings.push(error(`${first.name} and ${second.name} are both server ${id}`));
    }
    if (!hostsOf(first.config.replica.membership.members).every(isLoopback)) continue;
    const dirsOf = ({ config }: CheckedFile) => [config.dataDir, config.dataLogDir];
    const shared = dirsOf(first).find((dir) => dirsOf(second).includes(dir));
    if (shared) findings.push(error(`${first.name} and ${second.name} run on one machine, and both use ${shared}`));
    findings.push(...clashes([...portsOf(first), ...portsOf(second)], (a, b) => a.file !== b.file));
  }
  return findings;
}

/** Servers may differ here while they switch over one at a time, as long as each can still dial the other. */
function obstacles(from: CheckedFile, to: CheckedFile): Finding[] {
  const [dialler, listener] = [from.config.security, to.config.security];
  const reasons = [
    dialler.sslQuorum !== listener.sslQuorum &&
      !listener.portUnification &&
      "they differ in sslQuorum, without portUnification",
    listener.peerSasl?.requiresLogin && !dialler.peerSasl?.dialsWithLogin && "it lacks quorum.auth.learnerRequireSasl",
    dialler.peerSasl?.dialsWithLogin && !listener.peerSasl && "the latter lacks quorum.auth.enableSasl",
  ];
  return reasons.flatMap((reason) => (reason ? error(`${from.name} cannot connect to ${to.name}: ${reason}`) : []));
}

function peerAddressOf(config: Config, id: number): string | undefined {
  const member = config.replica.membership.members.find((one) => one.id === id);
  if (!member || member.addresses.length === 0 || hostsOf([member]).some(isWildcard)) return undefined;
  return formatMember({ ...member, client: undefined })
    .replace(/:\w+$/, "")
    .toLowerCase();
}

interface UsedPort extends Address {
  readonly file: string;
  readonly use: string;
}

function portsOf({ name, config }: CheckedFile): UsedPort[] {
  const self = config.replica.membership.members.find(({ id }) => id === config.replica.serverId);
  const uses: [string, Address | undefined][] = [
    ["the client port", config.client],
    ["the secure client port", config.security.secureClient],
    ["the admin port", config.admin.address],
    ["the metrics port", config.admin.metricsAddress],
  ];
  for (const { host, quorumPort, electionPort } of self?.addresses ?? []) {
    uses.push(["the quorum port", { host, port: quorumPort }], ["the election port", { host, port: electionPort }]);
  }
  return uses.flatMap(([use, address]) => (address?.port ? { ...address, use, file: name } : []));
}

function clashes(ports: readonly UsedPort[], counts = (_a: UsedPort, _b: UsedPort) => true): Finding[] {
  return pairsOf(ports)
    .filter(([a, b]) => a.port === b.port && (a.host === b.host || isWildcard(a.host) || isWildcard(b.host)))
    .filter(([a, b]) => counts(a, b))
    .map(([a, b]) => ({
      // A server runs without its HTTP ports, but one of them could take a port that a server needs.
      level: [a, b].every(({ use }) => /admin|metrics/.test(use)) ? "warning" : "error",
      message: `Port ${a.port} is both ${a.use} in ${a.file} and ${b.use} in ${b.file}`,
    }));
}

function pairsOf<T>(items: readonly T[]): [T, T][] {
  return items.flatMap((first, index) => items.slice(index + 1).map((second): [T, T] => [first, second]));
}
