import type { Context } from "./context.ts";
import type { PeerLink } from "./peer-link.ts";

/** A silence is suspect when it is this many times as long as any that the link has shown of late. */
const GAPS_BEFORE_SUSPICION = 3;
const GAP_HALF_LIFE_MS = 5000;

/**
 * Tells when a leader has been silent for longer than its link gives reason to expect. A starved process or a lossy
 * network shows longer gaps first, and so is given longer.
 */
export class Suspicion {
  private longestGap = 0;
  private heardAt: number;

  constructor(
    private readonly settings: Pick<Context["settings"], "leaderTimeout" | "suspectLeaderAfter">,
    private readonly link: Pick<PeerLink, "heardAt" | "isSilent">,
  ) {
    this.heardAt = link.heardAt;
  }

  get isRaised(): boolean {
    const { leaderTimeout, suspectLeaderAfter = leaderTimeout } = this.settings;
    return this.link.isSilent(Math.max(suspectLeaderAfter, GAPS_BEFORE_SUSPICION * this.longestGap));
  }

  tick(): void {
    const gap = this.link.heardAt - this.heardAt;
    this.heardAt += gap;
    this.longestGap = Math.max(gap, this.longestGap * 0.5 ** (gap / GAP_HALF_LIFE_MS));
  }
}
