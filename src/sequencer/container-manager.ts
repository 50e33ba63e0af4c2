import type { AwakeClock } from "../base/awake-clock.ts";
import { ROOT } from "../tree/nodes.ts";
import type { Preparer } from "../tree/prepare.ts";
import { type TransactionHeader, TxnType } from "../tree/transactions.ts";
import type { Tree } from "../tree/tree.ts";
import type { Proposer } from "./proposer.ts";

/** Each tick searches this many slots at most, and deletes this many nodes. */
const SWEEP_SLOTS = 50_000;
const SWEEP_DELETES = 2000;

/** Deletes the containers that have been emptied and the TTL nodes that have run out, a slice at a time. */
export class ContainerManager {
  private sweepAt: number;
  private cursor: number | undefined = undefined;

  constructor(
    private readonly interval: number,
    private readonly awake: AwakeClock,
    private readonly tree: Tree,
    private readonly preparer: Pick<Preparer, "expiredPath">,
    private readonly proposer: Proposer,
  ) {
    this.sweepAt = awake.now() + interval;
  }

  sweep(by: TransactionHeader, mustPause: () => boolean): void {
    const { awake, tree } = this;
    if (this.cursor === undefined) {
      if (awake.now() < this.sweepAt) return;
      this.sweepAt = awake.now() + this.interval;
      if (tree.expirableCount === 0) return;
    }
    const { slots } = tree.nodes;
    let node = this.cursor ?? ROOT;
    for (let end = Math.min(slots, node + SWEEP_SLOTS), deletes = 0; node < end; ) {
      const path = this.preparer.expiredPath(node++, by.time);
      if (path === undefined) continue;
      this.proposer.deleteAll(TxnType.deleteContainer, [path], by);
      if (++deletes >= SWEEP_DELETES || mustPause()) break;
    }
    this.cursor = node < slots ? node : undefined;
  }
}
