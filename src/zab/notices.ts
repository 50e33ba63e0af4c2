/**
 * A notice tells a server that one of its sessions has moved. Notices are not logged, so one may be lost with its leader.
 * A server may keep its clients through an election only if it has missed none that a client could rely on. So the leader
 * counts its notices in each heartbeat, and a move is confirmed only by a heartbeat that a quorum answers.
 */
import { counterOf } from "../protocol/zxid.ts";
import type { History } from "./history.ts";

/** What a serving leader's last heartbeat said. The count starts at 1. */
export interface NoticeCount {
  readonly noticeEpoch: number;
  readonly notices: number;
}

/** A count, and the commit point that came in the same heartbeat. */
export interface HeardCount extends NoticeCount {
  readonly heardCommit: bigint;
}

/** A server has heard no leader count since it started, or a new leader could not find out. */
export const UNKNOWN_COUNT: HeardCount = { noticeEpoch: 0, notices: 0, heardCommit: 0n };

/** It is kept in memory only. */
export class NoticeRecord {
  latest = UNKNOWN_COUNT;
  /** The count when this server last stopped serving. Later heartbeats came over links that its notices did not. */
  private whileServing = UNKNOWN_COUNT;

  heard(noticeEpoch: number, notices: number, heardCommit: bigint): void {
    if (notices > 0) this.latest = { noticeEpoch, notices, heardCommit };
  }

  stoppedServing(epoch: number): void {
    this.whileServing = this.latest.noticeEpoch === epoch ? this.latest : UNKNOWN_COUNT;
  }

  /** That epoch's leader still knows who owns each session, so a missed notice does no harm. */
  lastServedIn(epoch: number): boolean {
    return this.whileServing.noticeEpoch === epoch;
  }

  /** Whether it had every notice that counts, when it last served. */
  covers({ noticeEpoch, notices }: NoticeCount): boolean {
    return noticeEpoch !== 0 && this.whileServing.noticeEpoch === noticeEpoch && this.whileServing.notices >= notices;
  }
}

/**
 * Returns a count that covers every move that was ever confirmed, given what servers had heard when they accepted a new
 * epoch. A quorum that remembers one epoch includes a server that answered the last confirming heartbeat of that epoch.
 * It also shows that no later epoch has confirmed any.
 */
export function coveringCount(history: History, reports: ReadonlyMap<number, HeardCount>): NoticeCount {
  const counts = [...reports.values()];
  const noticeEpoch = Math.max(...counts.map((count) => count.noticeEpoch));
  // The quorums from before a reconfig need not meet those after it, so only a count from after it covers their moves.
  const wasReconfigured = history.memberships.some(
    ({ version }) => counterOf(version) > 0 && counts.every(({ heardCommit }) => heardCommit < version),
  );
  if (wasReconfigured || !history.isQuorum((id) => reports.get(id)?.noticeEpoch === noticeEpoch)) return UNKNOWN_COUNT;
  return {
    noticeEpoch,
    notices: Math.max(...counts.map((count) => (count.noticeEpoch === noticeEpoch ? count.notices : 0))),
  };
}
