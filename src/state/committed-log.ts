import { Queue } from "../base/queue.ts";
import type { Batch } from "../contracts/batch.ts";
import type { Journal, LogCursor } from "../contracts/journal.ts";
import type { Database } from "./database.ts";

const RECENT_BYTES = 4 * 1024 * 1024;
const RECENT_BATCHES = 1024;
const SLICE_BYTES = 256 * 1024;

/** The batches that this server has applied. The latest stay in memory, so that feeds that keep up read no file. */
export class CommittedLog {
  private readonly recent = new Queue<Batch>();
  private recentBytes = 0;

  constructor(
    private readonly journal: Pick<Journal, "logStart" | "durable" | "read">,
    private readonly database: Database,
  ) {}

  /** It holds everything after this zxid. */
  get start(): bigint {
    return this.journal.logStart;
  }

  remember(batch: Batch): void {
    if (this.latest?.last !== batch.previous) this.forgetRecent();
    this.recent.push(batch);
    this.recentBytes += batch.bytes.length;
    while (this.recentBytes > RECENT_BYTES || this.recent.length > RECENT_BATCHES) {
      this.recentBytes -= (this.recent.shift() as Batch).bytes.length;
    }
  }

  forgetRecent(): void {
    this.recent.drain();
    this.recentBytes = 0;
  }

  /** Whether what follows the cursor has been committed by others, but has not reached this server's disk yet. */
  isAwaitingDisk(cursor: LogCursor): boolean {
    return cursor.after >= this.journal.durable;
  }

  /** As `Journal.read`. */
  readFile(cursor: LogCursor, done: (batches: Batch[] | undefined) => void): void {
    // The file also holds what is only proposed.
    this.journal.read(cursor, SLICE_BYTES, (batches) =>
      done(batches?.filter(({ last }) => last <= this.database.zxid)),
    );
  }

  /** A slice of the batches that end after the zxid, if they are in memory. */
  recentAfter(after: bigint): Batch[] | undefined {
    const first = this.recent.at(0);
    if (!first || first.previous > after || after >= (this.latest as Batch).last) return undefined;
    let index = this.recent.length - 1;
    while ((this.recent.at(index) as Batch).previous > after) index--;
    const batches: Batch[] = [];
    for (let bytes = 0; bytes < SLICE_BYTES && index < this.recent.length; index++) {
      const batch = this.recent.at(index) as Batch;
      batches.push(batch);
      bytes += batch.bytes.length;
    }
    return batches;
  }

  private get latest(): Batch | undefined {
    return this.recent.length > 0 ? this.recent.at(this.recent.length - 1) : undefined;
  }
}
