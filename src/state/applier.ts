import type { Batch } from "../contracts/batch.ts";
import type { SnapshotHead, SnapshotSink, StateMachine } from "../contracts/state-machine.ts";
import type { Writer } from "../protocol/jute.ts";
import { applyTransaction, type ChangeObserver } from "../tree/apply.ts";
import { Transactions, TxnType } from "../tree/transactions.ts";
import type { Database } from "./database.ts";

/** This holds some 2,000 small changes. */
const LONG_STEP_BYTES = 64 * 1024;

/** Hears of all that happens to the tree, in order. */
export interface ApplyListener {
  /** It hears of each change to a node. While it is undefined, applying is faster. */
  readonly observer: ChangeObserver | undefined;
  beforeBatch(): void;
  /** Returns where to write the body of the transaction's reply, if somebody waits for one. */
  beforeTransaction(transaction: Transactions): Writer | undefined;
  afterTransaction(transaction: Transactions): void;
  afterBatch(batch: Batch): void;
  /** A snapshot is about to replace the whole tree. */
  beforeReplace(): void;
}

/** Applies committed batches to the database. That has one path, and cannot fail. */
export class Applier implements StateMachine {
  constructor(
    private readonly database: Database,
    private readonly listener: ApplyListener,
    private readonly pulse: () => void,
    private readonly beforeLongStep?: () => void,
  ) {}

  load(head: SnapshotHead): SnapshotSink {
    return this.database.load(head, () => this.listener.beforeReplace());
  }

  apply(batch: Batch): void {
    const { database, listener } = this;
    const transaction = new Transactions(batch);
    listener.beforeBatch();
    while (transaction.next()) {
      if (isLongStep(transaction)) this.beforeLongStep?.();
      const result = listener.beforeTransaction(transaction);
      database.advanceTo(transaction.epoch, transaction.counter);
      this.pulse();
      applyTransaction(database.tree, transaction, listener.observer, result, this.pulse);
      listener.afterTransaction(transaction);
    }
    database.advanceToZxid(batch.last);
    listener.afterBatch(batch);
  }
}

/** One large value is a single change, and quick. */
function isLongStep({ type, bodyBytes }: Transactions): boolean {
  return (type === TxnType.multi || type === TxnType.closeSession) && bodyBytes >= LONG_STEP_BYTES;
}
