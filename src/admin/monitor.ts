import { statSync } from "node:fs";
import type { Authority } from "../auth/authority.ts";
import type { Config } from "../config/config.ts";
import type { Member } from "../contracts/membership.ts";
import { FULL_VERSION } from "../protocol/version.ts";
import type { AdminView } from "../replica/admin-view.ts";
import { DiskFigures } from "./disk-figures.ts";
import { LoopDelay } from "./loop-delay.ts";
import type { Recorder } from "./recorder.ts";

/** Monitors look for this sentence. */
export const NOT_SERVING = "This ZooKeeper instance is not currently serving requests";

/** One server, as the four-letter words, the HTTP commands and the metrics see it. */
export class Monitor {
  /** Clients choose features by the release in front, and monitors split the text at ", built on". */
  readonly version = `${FULL_VERSION}, built on ${buildTime().toISOString().slice(0, 16).replace("T", " ")} UTC`;
  readonly disk: DiskFigures;
  snapshotAskedAt = -Infinity;
  /** It starts as ZooKeeper's does, and is kept for the tools that set it and read it back. Nothing is traced by it. */
  traceMask = 306n;
  private readonly startedAt = performance.now();
  private delay?: LoopDelay;

  constructor(
    readonly replica: AdminView,
    readonly recorder: Recorder,
    readonly authority: Authority,
    readonly config: Config,
    /** The limit on open files, or Infinity where the system does not tell. */
    readonly fileLimit: number,
    /** The port that is bound for plain clients, if any. */
    readonly clientPort: () => number | undefined,
    /** Log lines that could not be written. */
    readonly dropped: { readonly lines: number; readonly audit: number } = { lines: 0, audit: 0 },
  ) {
    this.disk = new DiskFigures(config.dataFolder, config.logFolder, Number.isFinite(fileLimit));
  }

  /** A read-only server answers too. */
  get answers(): boolean {
    return this.replica.role !== "looking";
  }

  get whyNotServing(): string {
    return `Not serving, because ${this.replica.whyNotServing()}`;
  }

  get self(): Member {
    return this.replica.report().self as Member;
  }

  /** ZooKeeper counts the root twice, and an operator who moves in expects the same figure. */
  get nodeCount(): number {
    return this.replica.report().tree.nodes + 1;
  }

  get uptime(): number {
    return Math.round(performance.now() - this.startedAt);
  }

  /** Sampling starts when it is first asked for, so a server that nobody watches is not woken for it. */
  get loopDelay(): LoopDelay {
    this.delay ??= new LoopDelay(this.recorder.loopDelay);
    return this.delay;
  }

  resetServerStats(): void {
    this.replica.resetStats("server");
    this.recorder.resetSizes();
  }

  resetConnectionStats(): void {
    this.replica.resetStats("connections");
  }

  close(): void {
    this.delay?.close();
  }
}

function buildTime(): Date {
  // As CommonJS, or in a CommonJS bundle, the module has no URL.
  const file = import.meta.url ? new URL(import.meta.url) : __filename;
  return statSync(file, { throwIfNoEntry: false })?.mtime ?? new Date(0);
}
