import type { Writable } from "node:stream";
import { Queue } from "../base/queue.ts";
import { type LineCount, type Lines, LogOutput } from "./log-output.ts";

interface Pending extends Lines {
  readonly text: string;
}

/** Lines for a pipe, a socket or a terminal. */
export class StreamOutput extends LogOutput {
  private readonly waiting = new Queue<Pending>();
  private readonly inFlight = new Set<Pending>();

  constructor(
    private readonly stream: Writable,
    dropped: LineCount,
    markOf: (gap: LineCount) => string,
  ) {
    super(dropped, markOf);
    stream.on("error", () => {});
  }

  protected get isWriting(): boolean {
    return this.inFlight.size > 0;
  }

  protected enqueue(text: string, lines: Lines): void {
    this.waiting.push({ ...lines, text });
    this.waitingBytes += text.length;
    this.pump();
  }

  protected dropUnwritten(): void {
    for (const pending of [...this.inFlight, ...this.waiting.drain()]) this.drop(pending);
    this.inFlight.clear();
  }

  /** The stream is given one line at a time. It would join several, and not tell how many of them got out. */
  private pump(): void {
    while (this.stream.writableLength === 0 && this.waiting.length > 0) {
      const pending = this.waiting.shift() as Pending;
      this.waitingBytes -= pending.text.length;
      this.inFlight.add(pending);
      this.stream.write(pending.text, (error) => this.settle(pending, error));
    }
  }

  private settle(pending: Pending, error: Error | null | undefined): void {
    if (!this.inFlight.delete(pending)) return;
    if (error) this.drop(pending);
    else this.progressed();
    this.pump();
  }
}
