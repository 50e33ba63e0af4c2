import type { AwakeClock } from "../base/awake-clock.ts";
import type { Batch } from "../contracts/batch.ts";
import type { SnapshotHead, SnapshotSink, StateMachine } from "../contracts/state-machine.ts";
import type { Writer } from "../protocol/jute.ts";
import { applyTransaction, type ChangeObserver } from "../tree/apply.ts";
import { Transactions, TxnType } from "../tree/transactions.ts";
import type { Database } from "./database.ts";
import { LongSteps } from "./long-steps.ts";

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
  private readonly longSteps: LongSteps;

  constructor(
    private readonly database: Database,
    private readonly listener: ApplyListener,
    awake: AwakeClock,
  ) {
    this.longSteps = new LongSteps(awake, database);
  }

  longestStep(): number {
    return this.longSteps.longest();
  }

  load(head: SnapshotHead): SnapshotSink {
    return this.database.load(head, () => this.listener.beforeReplace());
  }

  apply(batch: Batch): void {
    const { database, listener } = this;
    const transaction = new Transactions(batch);
    listener.beforeBatch();
    while (transaction.next()) {
      const result = listener.beforeTransaction(transaction);
      database.advanceTo(transaction.epoch, transaction.counter);
      if (transaction.type === TxnType.closeSession) this.longSteps.beforeClose(transaction.session);
      applyTransaction(database.tree, transaction, listener.observer, result);
      listener.afterTransaction(transaction);
    }
    database.advanceToZxid(batch.last);
    listener.afterBatch(batch);
  }
}
