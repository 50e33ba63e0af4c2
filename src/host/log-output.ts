import { setTimeout as sleep } from "node:timers/promises";

const DRAIN_POLL_MS = 10;

/** `audit` is the part of `lines` that were audit lines. */
export interface LineCount {
  lines: number;
  audit: number;
}

/** A mark stands for the lines of its gap. */
export interface Lines extends Readonly<LineCount> {
  readonly isMark: boolean;
}

export function describeLoss({ lines, audit }: LineCount): string {
  return `${lines} log lines were dropped, of which ${audit} were audit lines`;
}

/** Lines on their way to a reader or a disk that may lag. Each is either written or counted, and each gap gets a mark. */
export abstract class LogOutput {
  /** A log that nobody takes is no reason to stop serving, or to fill the memory. */
  maxWaitingBytes = 4 * 2 ** 20;
  protected waitingBytes = 0;
  protected gap: LineCount = { lines: 0, audit: 0 };
  private progressedAt = 0;

  constructor(
    private readonly dropped: LineCount,
    private readonly markOf: (gap: LineCount) => string,
  ) {}

  /** Returns whether there was room for it. */
  write(line: string, isAudit = false): boolean {
    this.markGap();
    const lines = { lines: 1, audit: Number(isAudit), isMark: false };
    const hasRoom = this.gap.lines === 0 && this.waitingBytes < this.maxWaitingBytes;
    if (hasRoom) this.enqueue(`${line}\n`, lines);
    else this.drop(lines);
    return hasRoom;
  }

  /** Waits for all lines to be written, as long as there is progress within `patience`, but not past `limit`. */
  async flush(patience: number, limit = patience): Promise<void> {
    const start = performance.now();
    while (this.isWriting) {
      const now = performance.now();
      if (now - Math.max(start, this.progressedAt) > patience || now - start > limit) break;
      await sleep(DRAIN_POLL_MS);
    }
  }

  /** The last `flush`. What is left then counts as dropped. It returns the size of that last gap, which has no mark. */
  async drain(patience: number, limit = patience): Promise<number> {
    await this.flush(patience, limit);
    this.dropUnwritten();
    return this.gap.lines;
  }

  protected abstract get isWriting(): boolean;

  /** Takes the text, and starts to write unless it is at it. */
  protected abstract enqueue(text: string, lines: Lines): void;

  protected abstract dropUnwritten(): void;

  protected progressed(): void {
    this.progressedAt = performance.now();
    this.markGap();
  }

  protected drop({ lines, audit, isMark }: Lines): void {
    for (const count of isMark ? [this.gap] : [this.gap, this.dropped]) {
      count.lines += lines;
      count.audit += audit;
    }
  }

  /** A gap ends once half of the room is free again, so that a slow reader gets a few long gaps. */
  private markGap(): void {
    const { gap } = this;
    if (gap.lines === 0 || this.waitingBytes > this.maxWaitingBytes / 2) return;
    this.gap = { lines: 0, audit: 0 };
    this.enqueue(`${this.markOf(gap)}\n`, { ...gap, isMark: true });
  }
}
