/** Learners report their tree's digest with each pong. A server stops only if a quorum agrees on another digest. */
import { hex } from "../protocol/zxid.ts";
import type { Context } from "./context.ts";
import type { LearnerHandler } from "./learner-handler.ts";

export function divergenceError({ host }: Context, zxid: bigint): Error {
  return new Error(
    `This server's tree differs from a quorum's at zxid ${hex(zxid)}, so it stops rather than serve wrong data. ` +
      `Move the contents of ${host.dataFolder.path} and ${host.logFolder.path} away, but for myid, and start it again.`,
  );
}

interface Comparison {
  readonly zxid: bigint;
  /** The learner's digest minus the leader's. Digests are sums, so two trees that agree keep the same difference. */
  readonly difference: number;
  readonly differsSince: bigint | undefined;
}

/** The leader's comparison of its learners' digests with its own. */
export class DigestCheck {
  private readonly latest = new WeakMap<LearnerHandler, Comparison>();

  constructor(private readonly context: Context) {}

  compare(learners: readonly LearnerHandler[], learner: LearnerHandler, zxid: bigint, digest: number): void {
    const own = this.context.history.digestAt(zxid);
    if (own === undefined) return;
    const differsSince = digest === own ? undefined : (this.latest.get(learner)?.differsSince ?? zxid);
    if (digest !== own && this.latest.get(learner)?.differsSince === undefined) {
      this.context.host.meter?.count("digest_mismatches_count");
    }
    this.latest.set(learner, { zxid, difference: (digest - own) | 0, differsSince });
    for (const suspect of learners) this.judge(learners, suspect);
  }

  private judge(learners: readonly LearnerHandler[], suspect: LearnerHandler): void {
    const { context } = this;
    const { difference, differsSince: since } = this.latest.get(suspect) ?? {};
    if (since === undefined) return;
    const differsBy = (amount: number | undefined, id: number): boolean =>
      learners.some((learner) => {
        const compared = learner.id === id ? this.latest.get(learner) : undefined;
        return compared !== undefined && compared.difference === amount && compared.zxid >= since;
      });
    if (context.history.isQuorum((id) => id === context.settings.serverId || differsBy(0, id))) {
      suspect.link.send({ type: "diverged", zxid: since });
    } else if (context.history.isQuorum((id) => differsBy(difference, id))) throw divergenceError(context, since);
    context.warn("digest", `The tree of server ${suspect.id} differs from this one's since zxid ${hex(since)}`, {
      event: "digest_mismatch",
      server: suspect.id,
      zxid: since,
    });
  }
}
