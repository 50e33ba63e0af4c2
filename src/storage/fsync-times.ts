import { limitedWarnings, type Warn } from "../base/warnings.ts";
import type { Host } from "../contracts/host.ts";

/** How long the log's fsyncs take. It warns of those that pass `fsync.warningthresholdms`. */
export class FsyncTimes {
  count = 0;
  totalMs = 0;
  maxMs = 0;
  /** How many have passed the threshold. */
  slowCount = 0;
  private readonly warn: Warn;
  private readonly path: string;

  constructor(
    { clock, log, logFolder }: Pick<Host, "clock" | "log" | "logFolder">,
    private readonly thresholdMs: number,
  ) {
    this.warn = limitedWarnings(clock, log);
    this.path = logFolder.path;
  }

  add(elapsedMs: number): void {
    this.count++;
    this.totalMs += elapsedMs;
    this.maxMs = Math.max(this.maxMs, elapsedMs);
    const ms = Math.floor(elapsedMs);
    if (ms > this.thresholdMs) this.reportSlow(ms);
  }

  private reportSlow(ms: number): void {
    this.slowCount++;
    // Alerts that were written for ZooKeeper look for the first words.
    const message =
      `fsync-ing the write ahead log in ${this.path} took ${ms}ms, which is more than ` +
      `fsync.warningthresholdms (${this.thresholdMs}). The disk is slow or busy.`;
    this.warn("fsync", message, { event: "slow_fsync", ms });
  }
}
