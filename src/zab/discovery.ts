import assert from "node:assert/strict";
import { epochOf, hex, later } from "../protocol/zxid.ts";
import type { Context } from "./context.ts";
import { elects, type Vote } from "./election.ts";
import type { Feed } from "./feed.ts";
import { FORK_REMEDY, forkBetween, lacksCommitOf } from "./forks.ts";

/** Epochs take 31 bits, and a server outside the membership must not use them up. */
const MAX_EPOCH = 2 ** 31 - 1;
const MAX_OUTSIDER_LEAD = 1000;

/** How a candidate comes by an epoch of its own: a quorum promises it, on disk, and none of them has a longer history. */
export class Discovery {
  /** 0 until enough servers have joined to choose it. */
  epoch = 0;
  /** A quorum has promised, so the candidate's history is the one that counts. */
  established = false;
  /** The round that began after the last promise came. */
  roundAfterPromises = 0;
  private readonly own: Vote;
  private hasPromised = false;

  constructor(
    private readonly context: Context,
    private readonly mayFound: boolean,
    /** The highest epoch that any member within reach has accepted. */
    private readonly highestEpochSeen: () => number,
    private readonly changed: () => void,
  ) {
    this.own = { id: context.settings.serverId, standing: context.journal.vows.standing, last: context.history.last };
  }

  /** Its tail may be cut only once the new epoch is committed. */
  isAhead(feed: Feed): boolean {
    return feed.last > this.own.last && epochOf(feed.last) !== this.epoch;
  }

  /** Why a server cannot be part of this history, if it cannot. */
  objectionTo({ id, join }: Feed): string | undefined {
    const { history, journal } = this.context;
    const { lineage, last } = history;
    const remedy = "If it belongs here, empty its data folder and restart it";
    if (join.acceptedEpoch > journal.vows.acceptedEpoch + MAX_OUTSIDER_LEAD && !history.member(id)) {
      return `it is no member, and has accepted the far later epoch ${join.acceptedEpoch}. ${remedy}`;
    }
    if (join.clusterId && lineage && join.clusterId !== lineage) {
      return `its data is from cluster ${join.clusterId}, and this is cluster ${lineage}. ${remedy}`;
    }
    // The first release tells no outline, but its commit point is one.
    const theirs = { ...join, committed: later(join.commit, join.committed) };
    const fork = forkBetween({ ...history.outline, epochs: history.loggedEpochs }, theirs);
    if (fork) return `as server ${this.own.id} sees it, it ${fork}. ${FORK_REMEDY}`;
    // Once a quorum has promised, this log must hold all that was ever committed.
    if (!this.established) return undefined;
    const isAhead = (join.clusterId ? theirs.committed : join.commit) > last;
    if (!isAhead && !lacksCommitOf(history.loggedEpochs, theirs)) return undefined;
    return `it has committed zxid ${hex(theirs.committed)}, which the leader's history lacks. ${FORK_REMEDY}`;
  }

  advance(feeds: readonly Feed[]): void {
    const { history, journal, settings } = this.context;
    if (this.epoch === 0) {
      if (!elects(history, this.own, feeds, this.mayFound)) return;
      const accepted = feeds.map(({ join }) => join.acceptedEpoch);
      this.epoch =
        Math.max(journal.vows.acceptedEpoch, epochOf(history.last), this.highestEpochSeen(), ...accepted) + 1;
      assert(this.epoch <= MAX_EPOCH, "the ensemble has used up its epochs");
      journal.save({ acceptedEpoch: this.epoch, acceptedLeader: settings.serverId });
      journal.whenFlushed(() => {
        this.hasPromised = true;
        this.changed();
      });
    }
    const promised = feeds.filter((feed) => feed.hasPromised);
    // Promises must all hold at one moment: a server may lose its disk, and its promise with it, before the next is made.
    const holding = promised.filter((feed) => promised.length === 1 || feed.round >= this.roundAfterPromises);
    if (!this.established && this.hasPromised && elects(history, this.own, holding, this.mayFound)) {
      this.established = true;
      // The quorum has just vouched for this history, so whoever takes it has forgotten nothing that matters.
      for (const feed of promised) feed.trusted = true;
    }
    for (const feed of feeds) if (feed.stage === "joined") this.offerEpoch(feed);
  }

  private offerEpoch(feed: Feed): void {
    const { acceptedEpoch, acceptedLeader } = feed.join;
    // A rival may have picked the same number. Until one of us has a quorum, a server promises it only once.
    const mayHaveItAgain = this.established || acceptedLeader === this.own.id;
    if (acceptedEpoch > this.epoch || (acceptedEpoch === this.epoch && !mayHaveItAgain)) return;
    feed.stage = "offered";
    feed.link.send({ type: "newEpoch", epoch: this.epoch });
  }
}
