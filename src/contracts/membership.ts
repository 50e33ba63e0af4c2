export interface Address {
  readonly host: string;
  readonly port: number;
}

export interface PeerAddress {
  readonly host: string;
  readonly quorumPort: number;
  readonly electionPort: number;
}

export interface Member {
  /** 0 to 2^31 - 1. */
  readonly id: number;
  readonly role: "participant" | "observer";
  /** Empty for a standalone server. */
  readonly addresses: readonly PeerAddress[];
  readonly client?: Address;
}

export interface Membership {
  /** The zxid of the reconfig that made it, or 0. */
  readonly version: bigint;
  readonly members: readonly Member[];
  /** Voter ids by group id. Empty means a plain majority. */
  readonly groups: ReadonlyMap<number, readonly number[]>;
  /** By voter id; a missing weight is 1. */
  readonly weights: ReadonlyMap<number, number>;
}

export function votersOf(membership: Membership): Member[] {
  return membership.members.filter((member) => member.role === "participant");
}

export function isStandalone({ members }: Membership): boolean {
  return members.some((member) => member.addresses.length === 0);
}

/** Who votes, in words that are the same on every server that would accept the same quorums. */
export function describeQuorumRule(membership: Membership): string {
  const ascending = (ids: readonly number[]): number[] => ids.toSorted((a, b) => a - b);
  const weighted = (id: number): string => `${id}*${membership.weights.get(id) ?? 1}`;
  const groups = [...membership.groups.values()].map((ids) => `(${ascending(ids).map(weighted).join(", ")})`);
  return (groups.length > 0 ? groups.sort() : ascending(votersOf(membership).map(({ id }) => id))).join(", ");
}

/** A majority of the voters or, with groups, more than half the weight in more than half the groups. */
export function isQuorum(membership: Membership, has: (id: number) => boolean): boolean {
  if (membership.groups.size === 0) {
    let balance = 0;
    for (const { id, role } of membership.members) if (role === "participant") balance += has(id) ? 1 : -1;
    return balance > 0;
  }
  let groupBalance = 0;
  for (const ids of membership.groups.values()) {
    let total = 0;
    let present = 0;
    for (const id of ids) {
      const weight = membership.weights.get(id) ?? 1;
      total += weight;
      if (has(id)) present += weight;
    }
    if (total > 0) groupBalance += present * 2 > total ? 1 : -1;
  }
  return groupBalance > 0;
}
