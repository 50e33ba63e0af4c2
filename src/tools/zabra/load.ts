/** Zabra's own folders and backups as trees. Nothing in them is changed. */
import type { Batch } from "../../contracts/batch.ts";
import type { EpochStart } from "../../contracts/epochs.ts";
import type { Folder } from "../../contracts/host.ts";
import type { SnapshotHead, SnapshotSink, StateMachine } from "../../contracts/state-machine.ts";
import { epochOf } from "../../protocol/zxid.ts";
import { DamageError } from "../../storage/files.ts";
import { Recovery } from "../../storage/recovery.ts";
import { SnapshotReader } from "../../storage/snapshot-files.ts";
import { applyTransaction } from "../../tree/apply.ts";
import { TreeLoader } from "../../tree/capture.ts";
import type { History, Progress } from "../../tree/loaded-history.ts";
import { Transactions } from "../../tree/transactions.ts";
import { Tree } from "../../tree/tree.ts";
import { complete, type ServerFolders } from "../server-folders.ts";

/** A tree that snapshots and batches drive, with no clients around it. */
export class OfflineTree implements StateMachine {
  tree = Tree.fresh();
  zxid = 0n;
  /** Of the snapshot. */
  clusterId = "";
  epochs: readonly EpochStart[] = [];
  /** Of the last transaction that was applied. */
  time: number | undefined;

  load(head: SnapshotHead): SnapshotSink {
    let loader: TreeLoader | undefined;
    return {
      add: (chunk) => {
        loader ??= new TreeLoader();
        loader.add(chunk);
      },
      finish: () => {
        this.tree = loader?.finish() ?? Tree.fresh();
        this.zxid = head.zxid;
        this.clusterId = head.clusterId;
        this.epochs = head.epochs ?? [];
      },
    };
  }

  apply(batch: Batch): void {
    for (const cursor = new Transactions(batch); cursor.next(); ) this.applyOne(cursor);
    this.zxid = batch.last;
  }

  applyOne(transaction: Transactions): void {
    applyTransaction(this.tree, transaction);
    this.zxid = transaction.zxid;
    this.time = transaction.time;
  }

  history(acceptedEpoch = 0, warnings: string[] = []): History {
    const { tree, zxid } = this;
    return { tree, zxid, acceptedEpoch: Math.max(acceptedEpoch, epochOf(zxid)), warnings };
  }
}

export interface Loaded {
  readonly machine: OfflineTree;
  readonly found: Recovery;
  /** With it, the tree has only what came before. */
  readonly damage: DamageError | undefined;
  readonly history: History;
}

/** It applies the whole log: a write may have been acknowledged before this server recorded its commit. */
export async function loadZabra(folders: ServerFolders, progress?: Progress): Promise<Loaded> {
  progress?.(`Reading ${folders.dataFolder.path}`, 0, 1);
  const machine = new OfflineTree();
  const found = new Recovery(folders, machine);
  await complete(found.run());
  for (let batch = found.tail.shift(); batch; batch = found.tail.shift()) machine.apply(batch);
  const warnings = found.badSnapshots.map(({ message }) => `${message}. Older files were used instead.`);
  const history = machine.history(found.state.acceptedEpoch, warnings);
  return { machine, found, damage: found.damage ?? found.stateDamage, history };
}

/** A backup is a snapshot under any name. */
export function loadBackup(folder: Folder, name: string, progress?: Progress): OfflineTree {
  const machine = new OfflineTree();
  const reader = new SnapshotReader(folder, { name });
  try {
    const sink = machine.load(reader.head);
    while (reader.feed(sink)) progress?.(`Reading ${folder.path}/${name}`, reader.offset, reader.size);
    if (reader.offset < reader.size) throw new DamageError(folder, name, reader.offset, "bytes follow its end");
    return machine;
  } finally {
    reader.close();
  }
}
