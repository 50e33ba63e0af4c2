import { votersOf } from "../contracts/membership.ts";
import { hasForked, hasHistory } from "./election.ts";
import { FORK_REMEDY, forkBetween } from "./forks.ts";
import type { History } from "./history.ts";
import type { PeerStatus } from "./peer-status.ts";

/** Tells the operator what a server without a leader waits for, and what to do. */
export function explainWait(
  history: History,
  own: PeerStatus,
  peers: readonly PeerStatus[],
  faultOf: (id: number) => string,
): string {
  const voters = [...new Set(history.memberships.flatMap(votersOf).map(({ id }) => id))];
  const present = [own, ...peers.filter((peer) => !hasForked(own, peer))].filter(({ id }) => voters.includes(id));
  const absent = voters.filter((id) => id !== own.id && !peers.some((peer) => peer.id === id));
  const follower = present.find(({ state }) => state === "following");
  if (follower && absent.length === 0 && !peers.some(({ state }) => state === "leading" || state === "candidate")) {
    return `server ${follower.id} follows a leader that is not a member here. If that lasts, compare their server lines`;
  }
  const votersHaveHistory = present.some(hasHistory);
  const facts = [
    ...absent.map((id) => `it cannot reach server ${id} (${faultOf(id)})`),
    ...peers.filter((peer) => hasForked(own, peer)).map((peer) => `server ${peer.id} ${forkBetween(own, peer)}`),
    ...present
      .filter(({ dataState }) => dataState === "damaged" || (dataState === "empty" && votersHaveHistory))
      .map(({ id, dataState }) => `server ${id} is ${dataState}, and has no vote until it has synced with a leader`),
    ...[own, ...peers]
      .filter((status) => !votersHaveHistory && hasHistory(status))
      .map(({ id }) => `the voters within reach are empty, but server ${id} has data`),
    ...peers.filter(({ state }) => state === "loading").map(({ id }) => `server ${id} is loading its data`),
    ...peers.filter(({ state }) => state === "busy").map(({ id }) => `server ${id} is waiting for its disk`),
  ];
  if (facts.length === 0) return "an election is under way";
  return `it waits for a quorum of servers ${voters.join(", ")}: ${facts.join("; ")}. ${remedyFor(own, peers, absent)}`;
}

function remedyFor(own: PeerStatus, peers: readonly PeerStatus[], absent: readonly number[]): string {
  if (peers.some((peer) => hasForked(own, peer))) return FORK_REMEDY;
  if (absent.length === 0 && [own, ...peers].every(({ dataState }) => dataState === "empty")) {
    return (
      "No server has any data, and one that was told to rejoin founds no ensemble. Restore a backup to one of them or, " +
      "to begin with no znodes, move the zabra folder out of dataDir and dataLogDir on each"
    );
  }
  return "Start the missing servers or mend the network. If their data is gone for good, see `zabra recover`";
}
