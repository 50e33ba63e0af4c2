/** Tells two servers' histories apart where neither may replace the other, because each has writes of its own. */
import { type EpochStart, passesOver, reusedEpoch, wasOpenedAlone } from "../contracts/epochs.ts";
import { hex, zxidOf } from "../protocol/zxid.ts";

/** What a server tells of its history. A server of the first release tells only its cluster id. */
export interface Outline {
  readonly clusterId: string;
  /** It knows all up to here to be committed. */
  readonly committed: bigint;
  /** Its latest epochs, be they committed or only logged. */
  readonly epochs: readonly EpochStart[];
}

export const FORK_REMEDY =
  "Choose the history to keep: stop each server that has the other, run `zabra recover --rejoin` on it, and start it " +
  "again. If fewer than a quorum are left, first run `zabra recover` on one of those";

/** Why the two histories cannot be one, if they cannot. */
export function forkBetween(one: Outline, other: Outline): string | undefined {
  if (one.clusterId && other.clusterId && one.clusterId !== other.clusterId) {
    return `has the data of another cluster (${other.clusterId}, not ${one.clusterId})`;
  }
  const reused = one.clusterId && other.clusterId && reusedEpoch(one.epochs, other.epochs);
  if (reused) return `has a different history: two leaders have used epoch ${reused.epoch}`;
  if (lacksCommitOf(committedEpochs(one), other)) {
    return `has a different history: it has committed zxid ${hex(other.committed)}, and this one went on without that`;
  }
  if (lacksCommitOf(committedEpochs(other), one)) {
    return `has a different history: it went on without zxid ${hex(one.committed)}, which is committed here`;
  }
  return undefined;
}

/** Whether a history with these epochs has left out something that the other server knows to be committed. */
export function lacksCommitOf(epochs: readonly EpochStart[], other: Outline): boolean {
  // Data from ZooKeeper counts as committed, though a quorum may rightly drop its end. One server alone may not.
  const isFromZooKeeper = other.clusterId === "";
  if (isFromZooKeeper && !(epochs.length > 0 && wasOpenedAlone(epochs[0]))) return false;
  return passesOver(epochs, other.committed);
}

/** An epoch that is only logged proves nothing: a later leader may have rightly committed what it left out. */
function committedEpochs({ epochs, committed }: Outline): EpochStart[] {
  return epochs.filter(({ epoch }) => zxidOf(epoch, 0) <= committed);
}
