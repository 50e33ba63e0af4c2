/**
 * Where to dial the other servers. A server moves to the ports of a reconfig when it commits that, which may be before or
 * after we do. So our own membership may be wrong about it, in either direction.
 */
import type { Member, Membership } from "../contracts/membership.ts";
import { formatAddress, isWildcard, MembershipError, parseMember } from "../contracts/membership-text.ts";
import { counterOf } from "../protocol/zxid.ts";

/** Where a server has its own line from. An earlier release does not say, and would not tell of its next move either. */
export const LineSource = { unknown: 0, file: 1, reconfig: 2 } as const;

export const sourceOf = ({ version }: Membership): number =>
  counterOf(version) === 0 ? LineSource.file : LineSource.reconfig;

/** The line by which a server says that it listens. */
export interface Claim {
  readonly line: Member;
  readonly source: number;
}

export interface Sources {
  /** The committed one comes first. */
  readonly memberships: readonly Membership[];
  readonly claims: readonly Claim[];
  readonly outsiders: readonly Member[];
  /** The lines by which other servers follow their leaders. */
  readonly hearsay: readonly Member[];
}

/** Each server's lines, the likeliest first, and one for each place where its election port may be. */
export function linesToDial({ memberships, claims, outsiders, hearsay }: Sources): Map<number, Member[]> {
  const listed = memberships.toReversed().flatMap(({ members }) => members);
  const ids = new Set(listed.map(({ id }) => id));
  const isListed = ({ id }: Member): boolean => ids.has(id);
  const candidates = [
    ...claims.flatMap((claim) => believed(claim, memberships[0]) ?? []).filter(isListed),
    ...listed,
    ...hearsay.filter(isListed),
    ...outsiders.filter((line) => !isListed(line)),
  ];
  const lines = new Map<number, Member[]>();
  for (const line of candidates) {
    const earlier = lines.get(line.id) ?? [];
    if (!earlier.some((one) => electionPlace(one) === electionPlace(line))) lines.set(line.id, [...earlier, line]);
  }
  return lines;
}

/** Until a reconfig, a server's own line is its view of itself, which may differ from ours by wildcard, NAT or proxy. */
function believed({ line, source }: Claim, committed: Membership): Member | undefined {
  if (source === LineSource.unknown) return undefined;
  const ours = committed.members.find(({ id }) => id === line.id);
  if (line.addresses.some(({ host }) => isWildcard(host))) return ours;
  return source === LineSource.file && sourceOf(committed) === LineSource.file ? (ours ?? line) : line;
}

export const electionPlace = ({ addresses }: Member): string =>
  addresses.map(({ host, electionPort }) => formatAddress({ host, port: electionPort })).join();

export function readLine(id: number, text: string): Member | undefined {
  try {
    return text ? parseMember(id, text) : undefined;
  } catch (error) {
    if (error instanceof MembershipError) return undefined;
    throw error;
  }
}
