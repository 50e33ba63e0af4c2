/** What ZooKeeper would start with on a pair of folders. Nothing in them is changed. */

import { DamageError, DataError } from "../base/data-errors.ts";
import { counterOf, epochOf, hex, later, zxidOf } from "../protocol/zxid.ts";
import { imagesOf } from "../tree/images.ts";
import type { History, Progress } from "../tree/loaded-history.ts";
import { matchesDigest } from "./digest.ts";
import { type DataDirs, listFiles, logsAfter, type NamedFile, readEpochs, type ZooKeeperFiles } from "./folders.ts";
import { LogReader } from "./log-reader.ts";
import { Replay } from "./replay.ts";
import { readSnapshot, type SnapshotEnd, UnfinishedSnapshotError } from "./snapshot-reader.ts";

export interface LoadOptions {
  /** Logs without a snapshot are the whole history. */
  readonly trustEmptySnapshot?: boolean;
  readonly emulate353TTLNodes?: boolean;
  readonly progress?: Progress;
}

/** A snapshot that could not be used. */
interface Skipped {
  readonly zxid: bigint;
  readonly error: DamageError;
}

export async function loadZooKeeper(dirs: DataDirs, options: LoadOptions = {}): Promise<History> {
  const history = await loadFiles(listFiles(dirs), options);
  // A crash between the history and its epoch files leaves the files behind.
  const { currentEpoch, acceptedEpoch } = readEpochs(dirs.dataDir);
  // ZooKeeper's votes compare the current epoch first, and Zabra's take it from the zxid.
  const zxid = later(history.zxid, zxidOf(currentEpoch, 0));
  return { ...history, zxid, acceptedEpoch: Math.max(history.acceptedEpoch, currentEpoch, acceptedEpoch) };
}

export async function loadFiles(files: ZooKeeperFiles, options: LoadOptions = {}): Promise<History> {
  const loader = new Loader(options);
  if (!(await loader.readNewest(files.snapshots))) {
    if (loader.skipped.length > 0 && files.logs.length === 0) throw loader.skipped[0].error;
    if (!options.trustEmptySnapshot && files.logs.some(({ path }) => !new LogReader(path).isEmpty())) {
      const causes = loader.skipped.map(({ error }) => ` ${error.message}.`).join("");
      throw new DataError(
        `${files.logs[0].path} has no usable snapshot to go with it.${causes} If these logs are the whole history, ` +
          "as ZooKeeper before 3.5.3 leaves a small one, set snapshot.trust.empty=true.",
      );
    }
  }
  for (const log of logsAfter(files.logs, loader.zxid)) loader.play(log, log === files.logs.at(-1));
  return loader.finish();
}

class Loader {
  zxid = 0n;
  /** Newest first. */
  readonly skipped: Skipped[] = [];
  private replay: Replay;
  private snapshot: (NamedFile & SnapshotEnd) | undefined;
  /** What ZooKeeper says the tree adds up to now, if it does. */
  private digest: bigint | undefined;
  private readonly warnings: string[] = [];

  constructor(private readonly options: LoadOptions) {
    this.replay = new Replay(options.emulate353TTLNodes);
  }

  async readNewest(snapshots: readonly NamedFile[]): Promise<boolean> {
    for (const file of snapshots.toReversed()) {
      try {
        const end = await readSnapshot(file.path, this.replay, this.options.progress);
        this.snapshot = { ...file, ...end };
        this.zxid = file.zxid;
        if (end.reach === file.zxid) this.digest = end.digest;
        return true;
      } catch (error) {
        if (!(error instanceof DamageError)) throw error;
        this.skipped.push({ zxid: file.zxid, error });
        this.replay = new Replay(this.options.emulate353TTLNodes);
      }
    }
    return false;
  }

  play({ path }: NamedFile, isNewest: boolean): void {
    const log = new LogReader(path);
    for (const { offset, transaction } of log.records(this.options.progress)) {
      // A follower may log again what it had logged before an election.
      if (transaction.zxid <= this.zxid) continue;
      this.checkFollows(transaction.zxid, path, offset);
      this.replay.apply(transaction);
      this.zxid = transaction.zxid;
      if (transaction.digest !== undefined || transaction.changes[0]?.type !== "error")
        this.digest = transaction.digest;
    }
    if (!log.hasHeader && !isNewest) throw new DamageError(path, 0, "it is empty, and later logs follow it");
  }

  finish(): History {
    const { replay, zxid, snapshot, warnings } = this;
    for (const { zxid: named, error } of this.skipped) {
      // A follower that was being sent a snapshot has the logs for none of it, and has promised nothing.
      if (named > zxid && !(error instanceof UnfinishedSnapshotError)) {
        throw new DataError(`${error.message}. The older files reach only ${hex(zxid)}, so they cannot replace it.`);
      }
      warnings.push(`${error.message}. The older files were used instead, and reach ${hex(zxid)}.`);
    }
    const reach = snapshot && snapshot.reach > zxid ? snapshot.reach : zxid;
    if (reach > zxid) {
      warnings.push(
        `${snapshot?.path} holds changes up to ${hex(reach)}, but the logs end at ${hex(zxid)}, so the tree may ` +
          "have only part of what lies between. Check that dataLogDir is right and that no log is missing.",
      );
    } else if (this.digest !== undefined && !matchesDigest(imagesOf(replay.tree), this.digest)) {
      warnings.push(
        `The tree does not match the digest that ZooKeeper recorded at ${hex(zxid)}. A log may be missing, or this ` +
          "server had diverged from its ensemble. Run `zabra verify` on the other servers' folders, and compare.",
      );
    }
    warnings.push(...replay.finish(zxid));
    return { tree: replay.tree, zxid, acceptedEpoch: epochOf(reach), warnings };
  }

  /** A new epoch can start after any zxid, but not before one that a snapshot is named for. */
  private checkFollows(zxid: bigint, path: string, offset: number): void {
    if (zxid === this.zxid + 1n) return;
    const missed = this.skipped.find((file) => file.zxid > this.zxid && file.zxid < zxid && counterOf(file.zxid) > 0);
    if (counterOf(zxid) === 1 && epochOf(zxid) > epochOf(this.zxid) && !missed) return;
    const cause = this.skipped.length > 0 ? ` ${this.skipped[0].error.message}.` : "";
    throw new DataError(
      `${path} has a gap at offset ${offset}: the history reaches ${hex(this.zxid)}, and goes on with ${hex(zxid)}.` +
        `${cause} A log or a newer snapshot is missing.`,
    );
  }
}
