import type { Context, Ending } from "./context.ts";
import { chooseLeader, elects, hasForked, hasHistory, outranks } from "./election.ts";
import type { PeerStatus } from "./peer-status.ts";

/** Each server that is better placed is given this long to stand first. */
const HEARTBEATS_PER_RANK = 2;

export type Decision =
  | { readonly action: "wait" }
  | { readonly action: "follow"; readonly id: number }
  | { readonly action: "stand"; readonly mayFound: boolean };

/** Decides whom a looking server follows, or when it stands as a candidate itself. It affects only liveness. */
export class LeaderElection {
  private lookingSince = 0;
  private eligibleSince: number | undefined = undefined;
  /** These servers, which may include this one, are not tried as leader before the given time. */
  private readonly backOffUntil = new Map<number, number>();
  /** The last leader named this server in its handover, so it stands at once. */
  private isSuccessor = false;
  /** These members had a history when they were last heard. While there is one, nobody founds a new ensemble. */
  private readonly seenWithHistory = new Set<number>();

  constructor(private readonly context: Pick<Context, "awake" | "history" | "host" | "journal" | "settings">) {}

  beginLooking(): void {
    this.lookingSince = this.context.awake.now();
    this.eligibleSince = undefined;
  }

  noteHistories(statuses: readonly PeerStatus[]): void {
    for (const peer of statuses) {
      if (hasHistory(peer) && this.context.history.member(peer.id)) this.seenWithHistory.add(peer.id);
      else this.seenWithHistory.delete(peer.id);
    }
  }

  decide(own: PeerStatus, statuses: readonly PeerStatus[]): Decision {
    const { awake, history, journal, settings } = this.context;
    const now = awake.now();
    const peers = statuses.filter((peer) => !hasForked(own, peer));
    const mayTry = (id: number): boolean => now >= (this.backOffUntil.get(id) ?? 0);
    const followable = peers.filter(({ id, last }) => mayTry(id) && (last > 0n || this.seenWithHistory.size === 0));
    const leader = chooseLeader(own, followable);
    if (leader) return { action: "follow", id: leader.id };

    const rivals = peers.filter((peer) => peer.state === "looking" && history.isVoter(peer.id));
    const historyExists = own.expectsHistory || this.seenWithHistory.size > 0 || statuses.some(hasHistory);
    // Empty servers wait a little before they found an ensemble, since one with a history may be about to start.
    const mayFound = now - this.lookingSince >= settings.leaderTimeout && !historyExists;
    // Voters that missed the end of a reconfig may need a server that it removed. If that server's log is longer than
    // theirs it cannot vote for them. So it stands itself, after all voters have had their turn, brings them up to
    // date, and hands over.
    const isVoter = history.isVoter(own.id);
    const mayStand = isVoter ? own.last > 0n || !historyExists : settings.reconfigEnabled && own.dataState === "intact";
    const eligible = mayStand && !journal.damage && mayTry(own.id) && elects(history, own, rivals, mayFound);
    this.eligibleSince = eligible ? (this.eligibleSince ?? now) : undefined;
    const isBetterPlaced = (rival: PeerStatus): boolean =>
      !isVoter || (outranks(rival, own) && rival.dataState === own.dataState);
    const turn = rivals.filter(isBetterPlaced).length * HEARTBEATS_PER_RANK * settings.heartbeatInterval;
    const stands = this.isSuccessor || now >= (this.eligibleSince ?? Infinity) + turn;
    return stands ? { action: "stand", mayFound } : { action: "wait" };
  }

  /** Takes note of how leading or following `leaderId` has ended, so that a failure is not repeated at once. */
  roleEnded(leaderId: number, { successor, backOff }: Ending, wasServing: boolean): void {
    const { awake, host, settings } = this.context;
    const { heartbeatInterval, leaderTimeout, serverId } = settings;
    const avoid = (id: number, ms: number): unknown => this.backOffUntil.set(id, awake.now() + ms);
    this.isSuccessor = successor === serverId;
    if (backOff) avoid(leaderId, leaderTimeout * (1 + host.random.fraction()));
    else if (!wasServing && leaderId !== serverId) avoid(leaderId, heartbeatInterval / 2);
    if (successor !== undefined && !this.isSuccessor) avoid(serverId, HEARTBEATS_PER_RANK * heartbeatInterval);
  }
}
