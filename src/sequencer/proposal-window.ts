import { Queue } from "../base/queue.ts";

/** Applying a change takes about as long as copying and checking this many bytes. */
const CHANGE_WEIGHT = 512;
/** Some 16,000 small changes, which take a server a few tens of milliseconds to apply. */
const MAX_WEIGHT = 8 * 1024 * 1024;

/**
 * Counts what the leader has proposed and not yet applied, by what it produces and not by what was asked. While it is
 * full nothing more is proposed. That bounds the memory in flight, and the work that one commit can release.
 */
export class ProposalWindow {
  private readonly limit: number;
  private proposedWeight = 0;
  private appliedWeight = 0;
  private readonly marks = new Queue<{ readonly zxid: bigint; readonly weight: number }>();
  private markedWeight = 0;

  constructor(maxBytes: number) {
    this.limit = Math.min(MAX_WEIGHT, maxBytes);
  }

  get isFull(): boolean {
    return this.proposedWeight - this.appliedWeight >= this.limit;
  }

  get isHalfFull(): boolean {
    return this.proposedWeight - this.appliedWeight >= this.limit / 2;
  }

  add(bytes: number, changes: number): void {
    this.proposedWeight += bytes + changes * CHANGE_WEIGHT;
  }

  /** All that was added so far is applied once this zxid is. */
  mark(zxid: bigint): void {
    if (this.proposedWeight > this.markedWeight) this.marks.push({ zxid, weight: this.proposedWeight });
    this.markedWeight = this.proposedWeight;
  }

  applied(zxid: bigint): void {
    for (let mark = this.marks.at(0); mark && mark.zxid <= zxid; mark = this.marks.at(0)) {
      this.appliedWeight = mark.weight;
      this.marks.shift();
    }
  }
}
