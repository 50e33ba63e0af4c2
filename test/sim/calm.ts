/** The checks on an ensemble whose only trouble is load: nobody is given up, and no turn is longer than it has to be. */
import type { LogEvent } from "../../src/base/log-events.ts";
import { type Cluster, SETTINGS } from "./cluster.ts";
import { STORM_UNIT_MS } from "./costs.ts";
import type { Server } from "./server.ts";
import type { Storms } from "./storms.ts";
import { Violation } from "./world.ts";

/** The product's slices are not scaled down with the timeouts, and a turn has several. */
const TURN_MS = 100;

/** These stand to the leader's timeout as the defaults do. Other runs have shorter ones, so that they come round. */
export const CALM_SETTINGS = { initLimit: 40, syncLimit: 20 };

/**
 * Limits in proportion to the herds: a listing of a dozen children is costly, and the leader has some sixty changes in
 * flight. With a small `stepHeapBytes`, a session with one ephemeral is already too large for one transaction.
 */
export function smallLimits(stepHeapBytes: number) {
  return { costlyReadBytes: 1000, limits: { ...SETTINGS.limits, transactionBytes: 32_000, stepHeapBytes } };
}

export class Calm {
  /** From now on work takes time. */
  constructor(
    cluster: Cluster,
    private readonly storms: Storms,
  ) {
    cluster.unitCost = STORM_UNIT_MS;
    cluster.ledger.reportingTime = SETTINGS.heartbeatInterval;
  }

  logged({ name }: Server, message: string, { event }: LogEvent): void {
    if (event !== "role_ended" && event !== "learner_lost") return;
    throw new Violation(`load alone has broken up the ensemble, and ${name} says: ${message}`);
  }

  /** A timer runs as late as the turn before it was long. One turn may both prepare and apply a transaction. */
  timerRan({ name }: Server, lateness: number): void {
    if (lateness <= TURN_MS + 2 * this.storms.largestStep * STORM_UNIT_MS) return;
    throw new Violation(`${name} took a turn of ${lateness.toFixed(0)} ms`);
  }
}
