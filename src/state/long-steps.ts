import type { AwakeClock } from "../base/awake-clock.ts";
import type { Database } from "./database.ts";

/** Several times what it takes to prepare and apply the deletion of one ephemeral. */
const MS_PER_EPHEMERAL = 0.05;

/**
 * A session's ephemerals go in one transaction, and no server sends anything while it works on that. Were it given up
 * for its silence, each new leader would start on the same session and be given up in turn.
 */
export class LongSteps {
  /** A close that was applied here, and that the other servers may still be applying. */
  private recent = { ms: 0, until: 0 };

  constructor(
    private readonly awake: AwakeClock,
    private readonly database: Database,
  ) {}

  /** How long a healthy server may be silent now. It looks at every session, so ask only about one that is overdue. */
  longest(): number {
    const { awake, database } = this;
    let most = 0;
    for (const { ephemerals } of database.tree.sessions.values()) most = Math.max(most, ephemerals.size);
    return Math.max(most * MS_PER_EPHEMERAL, awake.now() < this.recent.until ? this.recent.ms : 0);
  }

  beforeClose(session: bigint): void {
    const { awake, database } = this;
    const now = awake.now();
    const ms = (database.tree.sessions.get(session)?.ephemerals.size ?? 0) * MS_PER_EPHEMERAL;
    if (now + ms > this.recent.until) this.recent = { ms, until: now + ms };
  }
}
