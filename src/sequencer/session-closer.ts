import type { Clock } from "../contracts/host.ts";
import type { PendingTree } from "../tree/pending.ts";
import { NO_ORIGIN, type TransactionHeader, TxnType } from "../tree/transactions.ts";
import type { Proposer } from "./proposer.ts";

export interface CloseLimits {
  readonly transactionBytes: number;
  readonly stepHeapBytes: number;
}

/** A close of this many bytes takes each server some 30 ms. */
const MAX_CLOSE_BYTES = 4 * 1024 * 1024;
/** A slice ends at either of these, which take a few milliseconds. */
const SLICE_NODES = 2000;
const SLICE_BYTES = 1024 * 1024;

/** Ends sessions. The ephemerals go in the transaction that closes the session, unless they are too many for one. */
export class SessionCloser {
  /** These sessions have lost some of their ephemerals already, so the rest go in slices too. */
  private readonly begun = new Set<bigint>();

  constructor(
    private readonly limits: CloseLimits,
    private readonly clock: Clock,
    private readonly pending: PendingTree,
    private readonly proposer: Proposer,
  ) {}

  /** Proposes the close and returns true, or else proposes a slice of deletes. Then call it again once those are applied. */
  step(by: TransactionHeader): boolean {
    const { limits, pending, proposer } = this;
    const { id } = by.session;
    const paths = pending.ephemeralsOf(id);
    const maxBytes = Math.min(MAX_CLOSE_BYTES, limits.transactionBytes);
    if (!this.begun.has(id) && pending.closeFits(id, maxBytes, limits.stepHeapBytes)) {
      proposer.deleteAll(TxnType.closeSession, paths, by);
      return true;
    }
    this.begun.add(id);
    const unasked = { origin: NO_ORIGIN, session: by.session, xid: 0, time: this.clock.wallTime() };
    let [nodes, bytes] = [0, 0];
    for (const path of paths) {
      bytes += path.length + pending.at(path).acl.wire.length;
      proposer.deleteAll(TxnType.delete, [path], unasked);
      if (++nodes >= SLICE_NODES || bytes >= Math.min(SLICE_BYTES, limits.stepHeapBytes)) return false;
    }
    this.begun.delete(id);
    proposer.deleteAll(TxnType.closeSession, [], by);
    return true;
  }
}
