import type { AwakeClock } from "../base/awake-clock.ts";
import { bounded, type Groups, mapped } from "../base/iterables.ts";
import type { Clock } from "../contracts/host.ts";
import type { Frontend } from "../frontend/frontend.ts";
import type { ConnectionReport } from "../frontend/reports.ts";
import type { WatchReports } from "../frontend/watch-reports.ts";
import { fromByteString } from "../protocol/paths.ts";
import type { Sequencer } from "../sequencer/sequencer.ts";
import type { Database } from "../state/database.ts";
import type { EncodedAcl } from "../tree/acls.ts";
import { type QuotaFigures, quotaFigures } from "../tree/quotas.ts";

/** The long answers of `admin/`. They are read bit by bit while the server goes on, so they are not exact to one moment. */
export class Listings {
  constructor(
    private readonly clock: Clock,
    private readonly awake: AwakeClock,
    private readonly database: Pick<Database, "tree">,
    private readonly frontend: Pick<Frontend, "reportConnections" | "watchReports">,
    private readonly sequencer: () => Pick<Sequencer, "deadlines"> | undefined,
  ) {}

  get watches(): WatchReports {
    return this.frontend.watchReports;
  }

  connections(): Iterable<ConnectionReport> {
    return this.frontend.reportConnections();
  }

  quotas(): Iterable<QuotaFigures> {
    return quotaFigures(this.database.tree);
  }

  acls(): EncodedAcl[] {
    return this.database.tree.acls.all();
  }

  sessions(): Iterable<{ readonly id: bigint; readonly timeout: number }> {
    return mapped(bounded(this.database.tree.sessions), ([, { id, timeout }]) => ({ id, timeout }));
  }

  ephemeralsBySession(): { count: number; groups: Groups<bigint, string> } {
    const { sessions, nodes } = this.database.tree;
    const owners = [...sessions.values()].filter(({ ephemerals }) => ephemerals.size > 0);
    const pathsOf = (ephemerals: Set<number>): Iterable<string> =>
      mapped(bounded(ephemerals), (node) => fromByteString(nodes.path(node)));
    return { count: owners.length, groups: mapped(owners, ({ id, ephemerals }) => [id, pathsOf(ephemerals)]) };
  }

  /** They come by wall time, earliest first. Only a leader knows them. */
  sessionsByExpiry(): [number, bigint[]][] {
    const offset = Math.round(this.clock.wallTime() - this.awake.now());
    const byTime = new Map<number, bigint[]>();
    for (const [id, deadline] of this.sequencer()?.deadlines() ?? []) {
      if (!byTime.get(offset + deadline)?.push(id)) byTime.set(offset + deadline, [id]);
    }
    return [...byTime].sort(([a], [b]) => a - b);
  }
}
