import { isStandalone, type Member, type Membership, votersOf } from "../contracts/membership.ts";
import {
  checkMembership,
  formatMembership,
  isWildcard,
  MembershipError,
  parseMember,
  parseMembership,
  parseServerId,
} from "../contracts/membership-text.ts";
import { Code } from "../protocol/codes.ts";
import type { Reader } from "../protocol/jute.ts";

/** Far above any real ensemble. Each decision of a quorum looks at all members. */
const MAX_MEMBERS = 255;
/** For a request, and for the text of the membership that results. */
const MAX_TEXT_BYTES = 128 * 1024;
/** Every server dials all of a member's addresses at once, and a member's line must fit in its greeting. */
const MAX_ADDRESSES = 16;
const MAX_HOST_LENGTH = 255;

export interface ReconfigSettings {
  readonly reconfigEnabled: boolean;
  /** With it, a reconfig must leave two voters. */
  readonly standaloneEnabled?: boolean;
  /** Without it, a reconfig may give each server only one address. */
  readonly multiAddress?: boolean;
}

export interface Refused {
  readonly code: number;
  readonly reason: string;
}

/** The membership that a reconfig request asks for, given those in force. Its version is still the old one. */
export function requestedMembership(
  body: Reader,
  memberships: readonly Membership[],
  settings: ReconfigSettings,
): Membership | Refused {
  const isTooLong = body.remaining > MAX_TEXT_BYTES;
  const [joining, leaving, whole] = [body.string(), body.string(), body.string()];
  const fromVersion = body.long();
  const [current] = memberships;
  if (!settings.reconfigEnabled) return { code: Code.ReconfigDisabled, reason: "reconfigEnabled is off" };
  if (isStandalone(current)) {
    return { code: Code.Unimplemented, reason: "a standalone server has no server lines" };
  }
  if (memberships.length > 1) return { code: Code.ReconfigInProgress, reason: "another is under way" };
  if (fromVersion !== -1n && fromVersion !== current.version) {
    return { code: Code.BadVersion, reason: `the version is ${current.version.toString(16)}` };
  }
  try {
    if (isTooLong) throw new MembershipError("the request is too long");
    const next = whole === null ? changed(current, joining, leaving) : parseMembership(whole.replaceAll(",", "\n"));
    check(next, settings);
    return next;
  } catch (error) {
    if (error instanceof MembershipError) return { code: Code.BadArguments, reason: error.message };
    throw error;
  }
}

function changed(current: Membership, joining: string | null, leaving: string | null): Membership {
  if (current.groups.size > 0) throw new MembershipError("with groups, a reconfig must list all members");
  const joiners = items(joining).map(parseJoiner);
  const gone = [...items(leaving).map(parseServerId), ...joiners.map(({ id }) => id)];
  const members = [...current.members.filter(({ id }) => !gone.includes(id)), ...joiners];
  return { ...current, members: members.sort((a, b) => a.id - b.id) };
}

function items(list: string | null): string[] {
  return (list ?? "")
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);
}

function parseJoiner(line: string): Member {
  const match = /^(?:server\.)?([^=]*)=(.*)$/.exec(line);
  if (!match) throw new MembershipError("a joining server is written as server.N=host:port:port;clientPort");
  const member = parseMember(parseServerId(match[1].trim()), match[2].trim());
  if (!member.client) throw new MembershipError(`server ${member.id} has no client port`);
  return member;
}

function check(next: Membership, { standaloneEnabled, multiAddress }: ReconfigSettings): void {
  const { members } = next;
  if (members.length > MAX_MEMBERS) throw new MembershipError(`an ensemble has at most ${MAX_MEMBERS} servers`);
  if (new Set(members.map(({ id }) => id)).size < members.length) throw new MembershipError("a server is listed twice");
  for (const member of members) checkUsable(member);
  if (Buffer.byteLength(formatMembership(next)) > MAX_TEXT_BYTES) {
    throw new MembershipError(`the server lines may take ${MAX_TEXT_BYTES} bytes in all`);
  }
  checkMembership(next);
  if (standaloneEnabled && votersOf(next).length < 2) {
    throw new MembershipError("two voters must remain, unless standaloneEnabled=false");
  }
  for (const { id, addresses } of members) {
    if (!multiAddress && addresses.length > 1)
      throw new MembershipError(`server ${id} needs multiAddress.enabled=true`);
    if (members.length > 1 && addresses.some(({ host }) => isWildcard(host))) {
      throw new MembershipError(`the others could not reach server ${id} at a wildcard address: name its real one`);
    }
  }
}

function checkUsable({ id, addresses, client }: Member): void {
  if (addresses.length > MAX_ADDRESSES) throw new MembershipError(`server ${id} may have ${MAX_ADDRESSES} addresses`);
  if ([...addresses, client].some((address) => address && address.host.length > MAX_HOST_LENGTH)) {
    throw new MembershipError(`server ${id} has a host name of more than ${MAX_HOST_LENGTH} characters`);
  }
  // The server could never start again with such a line.
  const peerPorts = addresses.flatMap(({ quorumPort, electionPort }) => [quorumPort, electionPort]);
  if (client && isWildcard(client.host) && peerPorts.includes(client.port)) {
    throw new MembershipError(`server ${id} has port ${client.port} both for clients and for other servers`);
  }
}
