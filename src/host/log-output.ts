import type { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { Queue } from "../base/queue.ts";

/** A log that nobody reads is no reason to stop serving, or to fill the memory. */
const MAX_WAITING_LENGTH = 4 * 2 ** 20;
const DRAIN_POLL_MS = 10;

/** `audit` is the part of `lines` that were audit lines. */
export interface LineCount {
  lines: number;
  audit: number;
}

/** A mark stands for the lines of its gap. */
interface Pending extends Readonly<LineCount> {
  readonly text: string;
  readonly isMark: boolean;
}

export function describeLoss({ lines, audit }: LineCount): string {
  return `${lines} log lines were dropped, of which ${audit} were audit lines`;
}

/** Lines on their way to a reader that may lag. Each is either written or counted, and each gap gets a mark. */
export class LogOutput {
  private readonly waiting = new Queue<Pending>();
  private readonly inFlight = new Set<Pending>();
  private waitingLength = 0;
  private gap: LineCount = { lines: 0, audit: 0 };
  private progressedAt = 0;

  constructor(
    private readonly stream: Writable,
    private readonly dropped: LineCount,
    private readonly markOf: (gap: LineCount) => string,
  ) {
    stream.on("error", () => {});
  }

  write(line: string, isAudit = false): void {
    this.markGap();
    const pending = { text: `${line}\n`, lines: 1, audit: Number(isAudit), isMark: false };
    if (this.gap.lines > 0 || this.waitingLength >= MAX_WAITING_LENGTH) this.drop(pending);
    else this.enqueue(pending);
    this.pump();
  }

  /** Waits while the reader makes progress, but not past `limit`. What is left then counts as dropped. */
  async drain(patience: number, limit: number): Promise<void> {
    const start = performance.now();
    while (this.inFlight.size > 0) {
      const now = performance.now();
      if (now - Math.max(start, this.progressedAt) > patience || now - start > limit) break;
      await sleep(DRAIN_POLL_MS);
    }
    for (const pending of [...this.inFlight, ...this.waiting.drain()]) this.drop(pending);
    this.inFlight.clear();
  }

  /** The stream is given one line at a time. It would join several, and not tell how many of them got out. */
  private pump(): void {
    while (this.stream.writableLength === 0 && this.waiting.length > 0) {
      const pending = this.waiting.shift() as Pending;
      this.waitingLength -= pending.text.length;
      this.inFlight.add(pending);
      this.stream.write(pending.text, (error) => this.settle(pending, error));
    }
  }

  private settle(pending: Pending, error: Error | null | undefined): void {
    if (!this.inFlight.delete(pending)) return;
    this.progressedAt = performance.now();
    if (error) this.drop(pending);
    else this.markGap();
    this.pump();
  }

  /** A gap ends once half of the room is free again, so that a slow reader gets a few long gaps. */
  private markGap(): void {
    if (this.gap.lines === 0 || this.waitingLength > MAX_WAITING_LENGTH / 2) return;
    this.enqueue({ ...this.gap, text: `${this.markOf(this.gap)}\n`, isMark: true });
    this.gap = { lines: 0, audit: 0 };
  }

  private enqueue(pending: Pending): void {
    this.waiting.push(pending);
    this.waitingLength += pending.text.length;
  }

  private drop({ lines, audit, isMark }: Pending): void {
    for (const count of isMark ? [this.gap] : [this.gap, this.dropped]) {
      count.lines += lines;
      count.audit += audit;
    }
  }
}
