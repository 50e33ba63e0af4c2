/**
 * Who should lead. An election only suggests a candidate: what makes it safe is that the candidate then asks the same
 * question, `elects`, of the servers that have promised it a new epoch.
 */
import type { Standing } from "../protocol/journal.ts";
import { isQuorum, votersOf } from "../protocol/membership.ts";
import { FORK_REMEDY, forkBetween } from "./forks.ts";
import type { History } from "./history.ts";
import type { Status } from "./presence.ts";

export interface Vote {
  readonly id: number;
  readonly standing: Standing;
  /** Each epoch opens with a batch of its own, so this zxid holds the current epoch too. */
  readonly last: bigint;
}

export function outranks(one: Vote, other: Vote): boolean {
  return one.last === other.last ? one.id > other.id : one.last > other.last;
}

/** Whether the candidate is sure to hold all that was ever committed, given these votes besides its own. */
export function elects(history: History, candidate: Vote, others: readonly Vote[], mayFound: boolean): boolean {
  const votes = [candidate, ...others.filter((vote) => vote.last <= candidate.last)];
  const standingOf = (id: number): Standing | undefined => votes.find((vote) => vote.id === id)?.standing;
  if (candidate.standing === "member" && history.isQuorum((id) => standingOf(id) === "member")) return true;

  const voters = history.memberships.flatMap(votersOf);
  const anyDamaged = voters.some(({ id }) => standingOf(id) === "damaged");
  if (voters.every(({ id }) => standingOf(id))) {
    // The longest history leads, unless all copies of some write may lie on servers that have lost theirs.
    const forgetful = (id: number): boolean => standingOf(id) !== "member";
    return !anyDamaged || !history.memberships.some((membership) => isQuorum(membership, forgetful));
  }
  return mayFound && candidate.last === 0n && !anyDamaged && history.isQuorum((id) => standingOf(id) !== undefined);
}

/** An empty server without a cluster id has logged at most the start of a founding, which may have come to nothing. */
export function hasHistory({ last, standing, clusterId, expectsHistory }: Status): boolean {
  return expectsHistory || standing === "damaged" || (last > 0n && (standing === "member" || clusterId !== ""));
}

export function isStranger(own: Status, other: Status): boolean {
  return forkBetween(own, other) !== undefined;
}

/** A leader at work, or else the best candidate that we could vote for. */
export function chooseLeader(own: Status, peers: readonly Status[]): Status | undefined {
  const leaders = peers.filter((peer) => peer.phase === "leading").sort((a, b) => b.epoch - a.epoch);
  if (leaders.length > 0) return leaders[0];
  const historyExists = [own, ...peers].some(hasHistory);
  const candidates = peers.filter(
    (peer) => peer.phase === "candidate" && peer.last >= own.last && (peer.last > 0n || !historyExists),
  );
  return candidates.sort((a, b) => (outranks(a, b) ? -1 : 1))[0];
}

/** For the operator: what a server without a leader waits for, and what to do. */
export function explainWait(
  history: History,
  own: Status,
  peers: readonly Status[],
  faultOf: (id: number) => string,
): string {
  const voters = [...new Set(history.memberships.flatMap(votersOf).map(({ id }) => id))];
  const present = [own, ...peers.filter((peer) => !isStranger(own, peer))].filter(({ id }) => voters.includes(id));
  const absent = voters.filter((id) => id !== own.id && !peers.some((peer) => peer.id === id));
  const follower = present.find(({ phase }) => phase === "following");
  if (follower && absent.length === 0 && !peers.some(({ phase }) => phase === "leading" || phase === "candidate")) {
    return `server ${follower.id} follows a leader that is not a member here. If that lasts, compare their server lines`;
  }
  const votersHaveHistory = present.some(hasHistory);
  const facts = [
    ...absent.map((id) => `it cannot reach server ${id} (${faultOf(id)})`),
    ...peers.filter((peer) => isStranger(own, peer)).map((peer) => `server ${peer.id} ${forkBetween(own, peer)}`),
    ...present
      .filter(({ standing }) => standing === "damaged" || (standing === "empty" && votersHaveHistory))
      .map(({ id, standing }) => `server ${id} is ${standing}, and has no vote until it has synced with a leader`),
    ...[own, ...peers]
      .filter((status) => !votersHaveHistory && hasHistory(status))
      .map(({ id }) => `the voters within reach are empty, but server ${id} has data`),
    ...peers.filter(({ phase }) => phase === "loading").map(({ id }) => `server ${id} is loading its data`),
    ...peers.filter(({ phase }) => phase === "busy").map(({ id }) => `server ${id} is waiting for its disk`),
  ];
  if (facts.length === 0) return "an election is under way";
  return `it waits for a quorum of servers ${voters.join(", ")}: ${facts.join("; ")}. ${remedyFor(own, peers, absent)}`;
}

function remedyFor(own: Status, peers: readonly Status[], absent: readonly number[]): string {
  if (peers.some((peer) => isStranger(own, peer))) return FORK_REMEDY;
  if (absent.length === 0 && [own, ...peers].every(({ standing }) => standing === "empty")) {
    return (
      "No server has any data, and one that was told to rejoin founds no ensemble. Restore a backup to one of them or, " +
      "to begin with no znodes, move the zabra folder out of dataDir and dataLogDir on each"
    );
  }
  return "Start the missing servers or mend the network. If their data is gone for good, see `zabra recover`";
}
