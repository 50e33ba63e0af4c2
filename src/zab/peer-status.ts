import { DATA_STATES, type DataState, NO_LEADER } from "../contracts/journal.ts";
import type { Capacity } from "../contracts/limits.ts";
import type { Outline } from "./forks.ts";
import type { MessageOf } from "./messages.ts";

/**
 * ZooKeeper's LOOKING, LEADING and FOLLOWING, and three more. A server is `loading` until it has read its data, `busy`
 * while it waits for its disk or stops, and a `candidate` until a quorum has its history.
 */
const PEER_STATES = ["busy", "looking", "candidate", "leading", "following", "loading"] as const;
export type PeerState = (typeof PEER_STATES)[number];

/** What each server keeps telling the others on the election port. */
export interface PeerStatus extends Outline {
  readonly id: number;
  readonly state: PeerState;
  readonly dataState: DataState;
  readonly acceptedEpoch: number;
  /** The last zxid logged. While a server is looking, all of its log is on disk. */
  readonly last: bigint;
  /** It is loading a history, or was told to copy one. Either way the ensemble has been founded. */
  readonly expectsHistory: boolean;
  /** Who votes, as this server has it. The first release does not tell. */
  readonly quorumRule: string;
  /** The id of the leader that it serves under, unless it suspects that leader. */
  readonly leader: number;
  /** That leader's line of the membership, for servers that have missed the reconfig which added it. */
  readonly leaderLine: string;
}

export function loadingStatus(id: number, expectsHistory: boolean): PeerStatus {
  const unknown = {
    acceptedEpoch: 0,
    clusterId: "",
    committed: 0n,
    epochs: [],
    quorumRule: "",
    leader: NO_LEADER,
    leaderLine: "",
  };
  // A server of the first release knows a history only by an intact server's last zxid.
  const dataState = expectsHistory ? "intact" : "empty";
  return { id, state: "loading", dataState, last: expectsHistory ? 1n : 0n, expectsHistory, ...unknown };
}

/** What a status message has besides the status. */
type Sender = Pick<MessageOf<"status">, "features" | "process" | "processAtYourAddress" | keyof Capacity>;

export function statusMessage(status: PeerStatus, sender: Sender): MessageOf<"status"> {
  const codes = { state: PEER_STATES.indexOf(status.state), dataState: DATA_STATES.indexOf(status.dataState) };
  return Object.assign({ type: "status" } as const, sender, status as Omit<PeerStatus, keyof typeof codes>, codes);
}

export function readStatus(message: MessageOf<"status">): PeerStatus {
  const { id, acceptedEpoch, last, clusterId, committed, epochs, expectsHistory, quorumRule, leader, leaderLine } =
    message;
  const state = PEER_STATES[message.state] ?? "busy";
  const dataState = DATA_STATES[message.dataState] ?? "damaged";
  return {
    id,
    state,
    dataState,
    acceptedEpoch,
    last,
    clusterId,
    committed,
    epochs,
    expectsHistory,
    quorumRule,
    leader,
    leaderLine,
  };
}
