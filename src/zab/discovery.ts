import assert from "node:assert/strict";
import { epochOf, hex, later } from "../protocol/zxid.ts";
import type { Context } from "./context.ts";
import { elects, type Vote } from "./election.ts";
import { FORK_REMEDY, forkBetween, lacksCommitOf } from "./forks.ts";
import type { LearnerHandler } from "./learner-handler.ts";

/** Epochs take 31 bits, and a server outside the membership must not use them up. */
const MAX_EPOCH = 2 ** 31 - 1;
const MAX_OUTSIDER_LEAD = 1000;

/**
 * ZAB's first phase, on the candidate. It sends NEWEPOCH, and the epoch is established once a quorum has answered with
 * ACKEPOCH and none of that quorum has a longer history.
 */
export class Discovery {
  /** It is 0 until enough servers have joined to choose it. */
  epoch = 0;
  private step: "choosingEpoch" | "savingEpoch" | "awaitingAcks" | "established" = "choosingEpoch";
  /** The heartbeat round that began after the last ACKEPOCH came. */
  private roundAfterAcks = 0;
  private readonly own: Vote;

  constructor(
    private readonly context: Context,
    private readonly mayFound: boolean,
    /** The highest epoch that any member within reach has accepted. */
    private readonly highestEpochSeen: () => number,
    private readonly changed: () => void,
  ) {
    const { history, journal, settings } = context;
    this.own = {
      id: settings.serverId,
      dataState: journal.persistent.dataState,
      last: history.last,
      epochs: history.outline.epochs,
    };
  }

  /** From then on the candidate's history is the one that counts. */
  get isEstablished(): boolean {
    return this.step === "established";
  }

  /** Another ACKEPOCH has come, and `round` has begun since. */
  confirmAcksBy(round: number): void {
    this.roundAfterAcks = round;
  }

  /**
   * Whether the learner's log is longer than the one that the candidate stood with. It gets no TRUNC before the new epoch
   * is committed, since until then another leader may yet need its tail.
   */
  isAhead(learner: LearnerHandler): boolean {
    return learner.last > this.own.last && epochOf(learner.last) !== this.epoch;
  }

  /** Why a server cannot be part of this history, if it cannot. */
  objectionTo({ id, info }: LearnerHandler): string | undefined {
    const { history, journal } = this.context;
    const { loggedClusterId, last } = history;
    const remedy = "If it belongs here, stop it, run `zabra recover --rejoin` on it, and start it again";
    if (info.acceptedEpoch > journal.persistent.acceptedEpoch + MAX_OUTSIDER_LEAD && !history.member(id)) {
      return `it is no member, and has accepted the far later epoch ${info.acceptedEpoch}. ${remedy}`;
    }
    if (info.clusterId && loggedClusterId && info.clusterId !== loggedClusterId) {
      return `its data is from cluster ${info.clusterId}, and this is cluster ${loggedClusterId}. ${remedy}`;
    }
    // The first release tells no outline, but its commit point is one.
    const theirs = { ...info, committed: later(info.commit, info.committed) };
    const fork = forkBetween({ ...history.outline, epochs: history.loggedEpochs }, theirs);
    if (fork) return `as server ${this.own.id} sees it, it ${fork}. ${FORK_REMEDY}`;
    // Only once its epoch is established must this log hold all that was ever committed.
    if (!this.isEstablished) return undefined;
    const isAhead = (info.clusterId ? theirs.committed : info.commit) > last;
    if (!isAhead && !lacksCommitOf(history.loggedEpochs, theirs)) return undefined;
    return `it has committed zxid ${hex(theirs.committed)}, which the leader's history lacks. ${FORK_REMEDY}`;
  }

  advance(learners: readonly LearnerHandler[]): void {
    if (this.step === "choosingEpoch") {
      if (!elects(this.context.history, this.own, learners, this.mayFound)) return;
      this.chooseEpoch(learners);
    }
    if (this.step === "awaitingAcks") this.establishIfAcknowledged(learners);
    for (const learner of learners) {
      if (learner.phase === "connected" && this.mayOfferEpochTo(learner)) learner.offerEpoch(this.epoch);
    }
  }

  /** The candidate accepts its own epoch on disk, as every learner must, before that counts. */
  private chooseEpoch(learners: readonly LearnerHandler[]): void {
    const { history, journal, settings } = this.context;
    const accepted = learners.map(({ info }) => info.acceptedEpoch);
    const known = [journal.persistent.acceptedEpoch, epochOf(history.last), this.highestEpochSeen(), ...accepted];
    this.epoch = Math.max(...known) + 1;
    assert(this.epoch <= MAX_EPOCH, "the ensemble has used up its epochs");
    this.step = "savingEpoch";
    journal.save({ acceptedEpoch: this.epoch, acceptedLeader: settings.serverId });
    journal.whenFlushed(() => {
      this.step = "awaitingAcks";
      this.changed();
    });
  }

  private establishIfAcknowledged(learners: readonly LearnerHandler[]): void {
    const { history } = this.context;
    const acknowledged = learners.filter((learner) => learner.hasAcceptedEpoch);
    // All of the quorum's promises must hold at one moment. A learner may lose its disk, and its promise with it, before
    // the next one answers. So with several, only those count that have answered a heartbeat since the last ACKEPOCH.
    const current = acknowledged.filter(({ round }) => acknowledged.length === 1 || round >= this.roundAfterAcks);
    if (!elects(history, this.own, current, this.mayFound)) return;
    assert(history.last === this.own.last, "the candidate's log has changed since it stood");
    this.step = "established";
    // The quorum has just vouched for this history, so an emptied server that takes it has forgotten nothing that matters.
    for (const learner of acknowledged) learner.admitToQuorums();
  }

  /**
   * A rival candidate may have chosen the same number. A server acknowledges that number to only one of us, so that only
   * one can establish it. Once we have, the rival never can, and its learners may come over.
   */
  private mayOfferEpochTo({ info }: LearnerHandler): boolean {
    if (info.acceptedEpoch !== this.epoch) return info.acceptedEpoch < this.epoch;
    return this.isEstablished || info.acceptedLeader === this.own.id;
  }
}
