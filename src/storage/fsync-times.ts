import { limitedWarnings, type Warn } from "../base/warnings.ts";
import type { Host } from "../contracts/host.ts";
import type { Meter } from "../contracts/meter.ts";

/** How long the log's fsyncs take. It warns of those that pass `fsync.warningthresholdms`. */
export class FsyncTimes {
  count = 0;
  /** How many have passed the threshold. */
  slowCount = 0;
  private readonly warn: Warn;
  private readonly path: string;
  private readonly meter: Meter | undefined;

  constructor(
    { clock, log, logFolder, meter }: Pick<Host, "clock" | "log" | "logFolder" | "meter">,
    private readonly thresholdMs: number,
  ) {
    this.warn = limitedWarnings(clock, log);
    this.path = logFolder.path;
    this.meter = meter;
  }

  add(elapsedMs: number, transactions: number): void {
    this.count++;
    this.meter?.record("fsynctime", elapsedMs);
    if (transactions > 0) this.meter?.record("sync_processor_batch_size", transactions);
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
