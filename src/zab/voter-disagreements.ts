import type { Context } from "./context.ts";
import type { PeerStatus } from "./peer-status.ts";

const REPEAT_EVERY_MS = 60_000;

/** Warns when servers disagree on who votes. Two groups of them could then each take itself for a quorum. */
export class VoterDisagreements {
  private warnAt: number | undefined = undefined;

  constructor(private readonly context: Pick<Context, "awake" | "host" | "settings">) {}

  check(own: PeerStatus, peers: readonly PeerStatus[]): void {
    const { awake, host, settings } = this.context;
    const others = peers.filter(({ quorumRule }) => quorumRule !== "" && quorumRule !== own.quorumRule);
    // A reconfig reaches the servers one after another, so a short disagreement means nothing.
    this.warnAt = others.length > 0 ? (this.warnAt ?? awake.now() + 2 * settings.leaderTimeout) : undefined;
    if (awake.now() < (this.warnAt ?? Infinity)) return;
    this.warnAt = awake.now() + REPEAT_EVERY_MS;
    const views = [own, ...others].map(({ id, quorumRule }) => `server ${id} has ${quorumRule}`);
    host.log.warn(
      `The servers disagree on who votes: ${views.join("; ")}. Unless a rolling restart is changing the members, ` +
        "give them all the same server lines, or two groups may each accept writes",
      { event: "voters_disagree" },
    );
  }
}
