import { statSync } from "node:fs";
import type { Config } from "../config/config.ts";
import type { Member } from "../protocol/membership.ts";
import { VERSION } from "../protocol/version.ts";
import { observeCommits } from "../replica/inspection.ts";
import type { Replica } from "../replica/replica.ts";
import { LoopDelay } from "./loop-delay.ts";
import { Summary } from "./summary.ts";

/** Monitors look for this sentence. */
export const NOT_SERVING = "This ZooKeeper instance is not currently serving requests";

/** One server, as the four-letter words, the HTTP commands and the metrics see it. */
export class Monitor {
  readonly commitLatency = new Summary();
  proposalSizes = new Summary();
  snapshotAskedAt = -Infinity;
  private readonly startedAt = performance.now();
  private delay?: LoopDelay;

  constructor(
    readonly replica: Replica,
    readonly config: Config,
    /** The limit on open files, or Infinity where the system does not tell. */
    readonly fileLimit: number,
    /** The port that is bound for plain clients, if any. */
    readonly clientPort: () => number | undefined,
    /** Log lines that could not be written. */
    readonly dropped: { readonly lines: number; readonly audit: number } = { lines: 0, audit: 0 },
  ) {
    observeCommits(replica, (bytes, latency) => {
      this.proposalSizes.add(bytes);
      this.commitLatency.add(latency);
    });
  }

  /** Clients choose features by the release in front, and monitors split the text at ", built on". */
  get version(): string {
    // As CommonJS, or in a CommonJS bundle, the module has no URL.
    const file = import.meta.url ? new URL(import.meta.url) : __filename;
    const built = statSync(file, { throwIfNoEntry: false })?.mtime ?? new Date(0);
    return `3.9.5-zabra-${VERSION}, built on ${built.toISOString().slice(0, 16).replace("T", " ")} UTC`;
  }

  /** A read-only server answers too. */
  get answers(): boolean {
    return this.replica.role !== "looking";
  }

  get whyNotServing(): string {
    return `Not serving, because ${this.replica.whyNotServing()}`;
  }

  get self(): Member {
    return this.replica.zab.history.member(this.config.replica.serverId) as Member;
  }

  /** ZooKeeper counts the root twice, and an operator who moves in expects the same figure. */
  get nodeCount(): number {
    return this.replica.services.database.tree.nodes.count + 1;
  }

  get uptime(): number {
    return Math.round(performance.now() - this.startedAt);
  }

  /** Sampling starts when it is first asked for, so a server that nobody watches is not woken for it. */
  get loopDelay(): LoopDelay {
    this.delay ??= new LoopDelay();
    return this.delay;
  }

  resetServerStats(): void {
    this.replica.services.outbox.traffic.reset();
    this.proposalSizes = new Summary();
  }

  resetConnectionStats(): void {
    for (const { traffic } of this.replica.services.connections.all) traffic.reset();
  }

  close(): void {
    this.delay?.close();
  }
}
