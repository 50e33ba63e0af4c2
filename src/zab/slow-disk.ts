import type { Context } from "./context.ts";

const TIMEOUTS_TO_STAY_SLOW = 5;

/** Notices a leader's disk that keeps falling behind a quorum of the others. One slow fsync is not enough. */
export class SlowDiskWatch {
  private slowSince = 0;
  private lastSlowAt = -Infinity;

  constructor(private readonly context: Pick<Context, "history" | "host" | "journal" | "settings">) {}

  /** Call it at each tick. */
  staysSlow(): boolean {
    const { history, host, journal, settings } = this.context;
    const now = host.clock.now();
    const isSlow = history.commit > journal.durable && now - (journal.busySince ?? now) > settings.leaderTimeout;
    if (!isSlow) return false;
    const patience = TIMEOUTS_TO_STAY_SLOW * settings.leaderTimeout;
    if (now - this.lastSlowAt > patience) this.slowSince = now;
    this.lastSlowAt = now;
    return now - this.slowSince > patience;
  }
}
