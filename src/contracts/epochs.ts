/**
 * The outline of a history: where each epoch began. Equal zxids do not prove two histories equal, since a server that
 * is put back from an old disk image can use an epoch again. Equal epoch ids do.
 */

import type { Reader, Writer } from "../protocol/jute.ts";
import { epochOf } from "../protocol/zxid.ts";
import { type Batch, BatchKind } from "./batch.ts";

export interface EpochStart {
  readonly epoch: number;
  /** Random and below 0, or `NO_EPOCH_ID`. It is odd if the leader's zoo.cfg listed no other server. */
  readonly id: bigint;
  /** The last zxid before the epoch. */
  readonly previous: bigint;
}

/** The first release gave its epochs no id. */
const NO_EPOCH_ID = 0n;

/** The id of each epoch that a standby has copied from ZooKeeper. */
export const COPIED_EPOCH_ID = -2n;

/** Whether a history began as a standby's copy. Unlike a takeover of ZooKeeper's files, that knows what is committed. */
export function isCopy(epochs: readonly EpochStart[]): boolean {
  return epochs.some(({ id }) => id === COPIED_EPOCH_ID);
}

export function newEpochId(random: Buffer, isAlone: boolean): bigint {
  return BigInt.asIntN(64, (1n << 63n) | (random.readBigUInt64BE(0) << 1n) | BigInt(isAlone));
}

export function wasOpenedAlone({ id }: EpochStart): boolean {
  return (id & 1n) === 1n;
}

/**
 * The batch that opens an epoch has the id in place of a commit point. The first release takes a negative number there
 * for a point that it has passed, and hands the bytes on unchanged.
 */
export function epochStartOf({ kind, first, previous, commit }: Batch): EpochStart | undefined {
  if (kind !== BatchKind.epoch) return undefined;
  return { epoch: epochOf(first), id: commit < 0n ? commit : NO_EPOCH_ID, previous };
}

/** Whether a history went on to a later epoch without that zxid. It says no for a zxid from before the outline. */
export function passesOver(epochs: readonly EpochStart[], zxid: bigint): boolean {
  const next = epochs.find(({ epoch }) => epoch > epochOf(zxid));
  return next !== undefined && next.previous < zxid;
}

/** An epoch that two leaders have used, one in each of these histories. */
export function reusedEpoch(ours: readonly EpochStart[], theirs: readonly EpochStart[]): EpochStart | undefined {
  return theirs.find(({ epoch, id, previous }) => {
    const own = ours.findLast((start) => start.epoch === epoch);
    return own && (own.previous !== previous || own.id !== id);
  });
}

/** Data that leaves its ensemble gets a new cluster id: the first one, a plus sign, and a part of its own. */
export function firstClusterId(clusterId: string): string {
  return clusterId.split("+")[0];
}

export function writeEpochs(out: Writer, epochs: readonly EpochStart[]): void {
  out.list(epochs, (_, { epoch, id, previous }) => out.int(epoch).long(id).long(previous));
}

export function readEpochs(reader: Reader): EpochStart[] {
  return reader.list(() => ({ epoch: reader.int(), id: reader.long(), previous: reader.long() }));
}
