/**
 * Who should lead. An election only suggests a candidate. What makes it safe is discovery, in which the candidate asks
 * the same question, `elects`, of the servers that have accepted its new epoch. docs/protocol.md has the argument.
 */
import { COPIED_EPOCH_ID, type EpochStart } from "../contracts/epochs.ts";
import type { DataState } from "../contracts/journal.ts";
import { isQuorum, votersOf } from "../contracts/membership.ts";
import { counterOf } from "../protocol/zxid.ts";
import { forkBetween } from "./forks.ts";
import type { History } from "./history.ts";
import type { PeerStatus } from "./peer-status.ts";

export interface Vote {
  readonly id: number;
  readonly dataState: DataState;
  /** Each epoch opens with a batch of its own, so this zxid holds ZooKeeper's currentEpoch too. */
  readonly last: bigint;
  /** Its latest epochs. */
  readonly epochs?: readonly EpochStart[];
}

/**
 * Older ZooKeepers write currentEpoch before they have logged that epoch's history. So where two standbys' logs end with
 * the same epoch of ZooKeeper's, what comes before it decides, as in ZooKeeper's own elections.
 */
function isLonger(one: Vote, other: Vote): boolean {
  if (one.last !== other.last || counterOf(one.last) !== 0) return one.last > other.last;
  const [ours, theirs] = [one.epochs?.at(-1), other.epochs?.at(-1)];
  return ours?.id === COPIED_EPOCH_ID && theirs?.id === COPIED_EPOCH_ID && ours.previous > theirs.previous;
}

export function outranks(one: Vote, other: Vote): boolean {
  return isLonger(one, other) || (!isLonger(other, one) && one.id > other.id);
}

/** Whether the candidate is sure to hold all that was ever committed, given these votes besides its own. */
export function elects(history: History, candidate: Vote, others: readonly Vote[], mayFound: boolean): boolean {
  // A server with a longer log cannot vouch for the candidate's.
  const votes = [candidate, ...others.filter((vote) => !isLonger(vote, candidate))];
  const dataStateOf = (id: number): DataState | undefined => votes.find((vote) => vote.id === id)?.dataState;
  // This is ZAB's own rule: any quorum of intact servers includes one that has each committed write.
  if (candidate.dataState === "intact" && history.isQuorum((id) => dataStateOf(id) === "intact")) return true;

  const voters = history.memberships.flatMap(votersOf);
  const anyDamaged = voters.some(({ id }) => dataStateOf(id) === "damaged");
  if (voters.every(({ id }) => dataStateOf(id))) {
    // Every voter is present, so no longer history exists anywhere. It leads, unless all copies of some write may lie on
    // damaged servers, from which an operator could still rescue it.
    const hasLostData = (id: number): boolean => dataStateOf(id) !== "intact";
    return !anyDamaged || !history.memberships.some((membership) => isQuorum(membership, hasLostData));
  }
  // A quorum of empty servers founds a new ensemble.
  return mayFound && candidate.last === 0n && !anyDamaged && history.isQuorum((id) => dataStateOf(id) !== undefined);
}

/** An empty server without a cluster id has logged at most the start of a founding, which may have come to nothing. */
export function hasHistory({ last, dataState, clusterId, expectsHistory }: PeerStatus): boolean {
  return expectsHistory || dataState === "damaged" || (last > 0n && (dataState === "intact" || clusterId !== ""));
}

export function hasForked(own: PeerStatus, other: PeerStatus): boolean {
  return forkBetween(own, other) !== undefined;
}

/** Returns a leader that is at work, or else the best candidate that we could vote for. */
export function chooseLeader(own: PeerStatus, peers: readonly PeerStatus[]): PeerStatus | undefined {
  const leaders = peers.filter((peer) => peer.state === "leading").sort((a, b) => b.acceptedEpoch - a.acceptedEpoch);
  if (leaders.length > 0) return leaders[0];
  const historyExists = [own, ...peers].some(hasHistory);
  const candidates = peers.filter(
    (peer) => peer.state === "candidate" && !isLonger(own, peer) && (peer.last > 0n || !historyExists),
  );
  return candidates.sort((a, b) => (outranks(a, b) ? -1 : 1))[0];
}
