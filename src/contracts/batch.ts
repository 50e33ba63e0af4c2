/** A batch is a frame of consecutive transactions. The same bytes go to the leader's log and to every learner. */

import { MalformedError, Writer } from "../protocol/jute.ts";
import { counterOf, epochOf } from "../protocol/zxid.ts";
import { beginFrame, endFrame, FRAME_HEADER_BYTES, type Frame } from "./frames.ts";

export const BatchKind = {
  transactions: 1,
  /** Opens an epoch, at counter 0 and with no transactions. Its note is the cluster id. */
  epoch: 2,
  /** One reconfig. Its note is the new membership. */
  membership: 3,
} as const;

export interface Batch {
  readonly kind: number;
  /** The last zxid of the batch before it. */
  readonly previous: bigint;
  readonly first: bigint;
  readonly last: bigint;
  readonly count: number;
  /** The leader's commit point when the batch closed. In the batch that opens an epoch, that epoch's id. */
  readonly commit: bigint;
  /** The part that replication reads. To it, the transactions are opaque. */
  readonly note: string;
  readonly transactions: Buffer;
  readonly bytes: Buffer;
}

const POSITION_BYTES = 28;
const FIRST_CAPACITY = 4096;
/** A writer that has grown past this goes with its batch, which spares a copy and keeps no large buffer for good. */
const MAX_KEPT_CAPACITY = 4 * 1024 * 1024;

export function isBatch(frame: Frame): boolean {
  return frame.type >= BatchKind.transactions && frame.type <= BatchKind.membership;
}

export function readBatch(frame: Frame): Batch {
  const { type: kind, bytes, payload } = frame;
  const previous = payload.long();
  const first = payload.long();
  const count = payload.int();
  const commit = payload.long();
  const note = payload.string() ?? "";
  const last = count > 0 ? first + BigInt(count - 1) : first;
  const continues =
    kind === BatchKind.epoch
      ? count === 0 && counterOf(first) === 0 && epochOf(first) > epochOf(previous)
      : count > 0 && first === previous + 1n && epochOf(last) === epochOf(previous);
  if (!isBatch(frame) || !continues || commit > previous) throw new MalformedError("a batch's zxids do not add up");
  return { kind, previous, first, last, count, commit, note, transactions: bytes.subarray(payload.offset), bytes };
}

/** Collects transactions into batches, one after another. */
export class BatchBuilder {
  count = 0;
  private writer = new Writer(FIRST_CAPACITY);
  private kind: number = BatchKind.transactions;
  private note = "";
  private transactionsAt = 0;

  constructor() {
    this.begin(BatchKind.transactions);
  }

  get size(): number {
    return this.writer.length;
  }

  begin(kind: number, note = ""): void {
    const { writer } = this;
    writer.length = 0;
    beginFrame(writer, kind);
    writer.reserve(POSITION_BYTES);
    this.transactionsAt = writer.string(note).length;
    this.kind = kind;
    this.note = note;
    this.count = 0;
  }

  /** The place for exactly one more transaction. */
  add(): Writer {
    this.count++;
    return this.writer;
  }

  close(previous: bigint, first: bigint, commit: bigint): Batch {
    const { writer, kind, note, count } = this;
    const end = writer.length;
    writer.length = FRAME_HEADER_BYTES;
    writer.long(previous).long(first).int(count).long(commit);
    writer.length = end;
    const written = endFrame(writer, 0).written();
    if (writer.bytes.length > MAX_KEPT_CAPACITY) this.writer = new Writer(FIRST_CAPACITY);
    const bytes = this.writer === writer ? Buffer.from(written) : written;
    const transactions = bytes.subarray(this.transactionsAt);
    const last = count > 0 ? first + BigInt(count - 1) : first;
    this.begin(BatchKind.transactions);
    return { kind, previous, first, last, count, commit, note, transactions, bytes };
  }
}
