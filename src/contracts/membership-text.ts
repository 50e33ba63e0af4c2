/** The `server.N`, `group.N` and `weight.N` lines of zoo.cfg, of `reconfig` and of `/zookeeper/config`. */
import { type Address, type Member, type Membership, type PeerAddress, votersOf } from "./membership.ts";

export class MembershipError extends Error {
  override name = "MembershipError";
}

const MAX_NUMBER = 2 ** 31 - 1;
/** A host without a colon is written back without brackets, so it may not have a zone's `%`. */
const HOST = String.raw`(?:\[([\w.-]+|[\w.%-]*:[\w:.%-]*)\]|([\p{L}\p{N}_.-]+))`;
const PEER_ADDRESS = new RegExp(String.raw`^${HOST}:(\d+):(\d+)(?::\s*(\w+))?$`, "u");
const CLIENT_ADDRESS = new RegExp(String.raw`^(?:${HOST}:)?(\d+)$`, "u");

function parseNumber(text: string, what: string): number {
  if (/^\d+$/.test(text) && Number(text) <= MAX_NUMBER) return Number(text);
  throw new MembershipError(`${what} must be a whole number from 0 to ${MAX_NUMBER}, not "${text}"`);
}

export function parseServerId(text: string): number {
  return parseNumber(text.trim(), "A server id");
}

export function parseMember(id: number, spec: string): Member {
  const refuse = (reason: string) => new MembershipError(`server.${id}=${spec.trim()} ${reason}`);
  const malformed = () =>
    refuse("is not of the form host:quorumPort:electionPort[:role][;[host:]clientPort], with IPv6 hosts in brackets");
  const portOf = (digits: string) => {
    if (Number(digits) < 1 || Number(digits) > 65535) throw refuse(`has port ${digits}, outside 1 to 65535`);
    return Number(digits);
  };

  const [peerPart, clientPart, ...surplus] = spec.split(";").map((part) => part.trim());
  if (surplus.length > 0) throw malformed();
  const roles = new Set<string>();
  const addresses = peerPart.split("|").map((text): PeerAddress => {
    const match = PEER_ADDRESS.exec(text.trim());
    if (!match) throw malformed();
    const [, ipv6, name, quorum, election, role] = match;
    if (role) roles.add(role.toLowerCase());
    const address = { host: ipv6 ?? name, quorumPort: portOf(quorum), electionPort: portOf(election) };
    if (address.quorumPort === address.electionPort) throw refuse("needs different quorum and election ports");
    return address;
  });
  if (roles.size > 1) throw refuse("gives its addresses different roles");
  const [role = "participant"] = roles;
  if (role !== "participant" && role !== "observer") throw refuse("has a role other than participant or observer");
  if (!clientPart) return { id, role, addresses };

  const match = CLIENT_ADDRESS.exec(clientPart);
  if (!match) throw malformed();
  return { id, role, addresses, client: { host: match[1] ?? match[2] ?? "0.0.0.0", port: portOf(match[3]) } };
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

export function formatMember({ addresses, role, client }: Member): string {
  const peers = addresses.map((at) => `${formatAddress({ host: at.host, port: at.quorumPort })}:${at.electionPort}`);
  return `${peers.join("|")}:${role}${client ? `;${formatAddress(client)}` : ""}`;
}

/** Reads `key=value` lines as `formatMembership` writes them. Call `checkMembership` on what a user wrote. */
export function parseMembership(text: string): Membership {
  const members = new Map<number, Member>();
  const groups = new Map<number, number[]>();
  const weights = new Map<number, number>();
  let version = 0n;
  for (const line of text.split("\n").map((untrimmed) => untrimmed.trim())) {
    if (line === "") continue;
    const [, kind, suffix, value] = /^(server\.|group\.|weight\.|version)([^\s=]*)\s*=\s*(.*)$/i.exec(line) ?? [];
    switch (kind?.toLowerCase()) {
      case "server.":
        members.set(parseServerId(suffix), parseMember(parseServerId(suffix), value));
        break;
      case "group.":
        groups.set(parseNumber(suffix, "A group id"), value.split(":").map(parseServerId));
        break;
      case "weight.":
        weights.set(parseServerId(suffix), parseNumber(value, `weight.${suffix}`));
        break;
      default:
        if (!/^version\s*=\s*[\da-f]{1,16}$/i.test(line)) {
          throw new MembershipError(`"${line}" is not a server.N, group.N, weight.N or version line`);
        }
        version = BigInt(`0x${value}`);
    }
  }
  return { version, members: [...members.values()].sort((a, b) => a.id - b.id), groups, weights };
}

/** Equal memberships give equal text. A standalone server has no address, and so no line. */
export function formatMembership(membership: Membership): string {
  const members = membership.members.filter(({ addresses }) => addresses.length > 0).sort((a, b) => a.id - b.id);
  const groups = [...membership.groups].sort(([a], [b]) => a - b);
  const weighted = groups.length === 0 ? [] : members.filter(({ role }) => role === "participant");
  return [
    ...members.map((member) => `server.${member.id}=${formatMember(member)}`),
    ...groups.map(([id, ids]) => `group.${id}=${ids.toSorted((a, b) => a - b).join(":")}`),
    ...weighted.map(({ id }) => `weight.${id}=${membership.weights.get(id) ?? 1}`),
    `version=${membership.version.toString(16)}`,
  ].join("\n");
}

export function checkMembership(membership: Membership): void {
  const voters = new Set(votersOf(membership).map(({ id }) => id));
  if (voters.size === 0) throw new MembershipError("At least one server must be a participant");
  if (membership.groups.size > 0 || membership.weights.size > 0) checkGroups(membership, voters);
  checkAddresses(membership.members);
}

function checkGroups({ groups, weights }: Membership, voters: ReadonlySet<number>): void {
  const grouped = new Set<number>();
  for (const [group, ids] of groups) {
    for (const id of ids) {
      if (!voters.has(id)) throw new MembershipError(`group.${group} lists server ${id}, which is not a participant`);
      if (grouped.has(id)) throw new MembershipError(`Server ${id} is listed twice in the groups`);
      grouped.add(id);
    }
  }
  for (const id of voters) {
    if (!grouped.has(id)) {
      throw new MembershipError(`Server ${id} is in no group: with groups or weights, every participant needs one`);
    }
  }
  if ([...voters].every((id) => weights.get(id) === 0)) {
    throw new MembershipError("Every weight is 0, so there can be no quorum");
  }
}

export function isWildcard(host: string): boolean {
  return /^[0.:]+$/.test(host);
}

export function isLoopback(host: string): boolean {
  return /^(localhost|127\.[\d.]+|[0:]+:1)$/i.test(host);
}

/** Compares names as written: a membership's worth never depends on a lookup. */
function checkAddresses(members: readonly Member[]): void {
  const users = new Map<string, string>();
  const claim = (address: Address, user: string) => {
    if (isWildcard(address.host)) return;
    const text = formatAddress(address).toLowerCase();
    const earlier = users.get(text);
    if (earlier) throw new MembershipError(`${text} is both ${earlier} and ${user}`);
    users.set(text, user);
  };
  for (const { id, addresses, client } of members) {
    for (const { host, quorumPort, electionPort } of addresses) {
      claim({ host, port: quorumPort }, `the quorum address of server ${id}`);
      claim({ host, port: electionPort }, `the election address of server ${id}`);
    }
    // Servers on different machines may each keep their clients on the same loopback address.
    if (client && !isLoopback(client.host)) claim(client, `the client address of server ${id}`);
  }
}
