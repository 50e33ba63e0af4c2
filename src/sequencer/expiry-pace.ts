import type { Clock } from "../contracts/host.ts";

/** A slice that takes this long, until it is applied, has held up the clients' writes on every server. */
const SLOW_SLICE_MS = 80;
/** A stalled disk makes a slice slow too, and dead sessions must not keep their locks for long after it. */
const MAX_REST_MS = 250;

/**
 * Says when the next slice of expiry may be proposed. One is in flight at a time. After a slow one expiry rests for half
 * as long, or the writes that a busy follower has yet to forward would wait for the next slice too.
 */
export class ExpiryPace {
  /** Whether some session may be overdue. */
  isUnderWay = false;
  private inFlight: { readonly begunAt: number; readonly through: bigint } | undefined = undefined;
  private restUntil = 0;

  constructor(private readonly clock: Pick<Clock, "now">) {}

  get isDue(): boolean {
    return this.isUnderWay && !this.inFlight && this.clock.now() >= this.restUntil;
  }

  request(): void {
    this.isUnderWay = true;
  }

  /** `slice` returns the last zxid that it has proposed, or undefined if no session is left. */
  run(slice: () => bigint | undefined): void {
    const begunAt = this.clock.now();
    const through = slice();
    if (through === undefined) this.isUnderWay = false;
    else this.inFlight = { begunAt, through };
  }

  applied(zxid: bigint): void {
    if (!this.inFlight || zxid < this.inFlight.through) return;
    const now = this.clock.now();
    const took = now - this.inFlight.begunAt;
    if (took >= SLOW_SLICE_MS) this.restUntil = now + Math.min(took / 2, MAX_REST_MS);
    this.inFlight = undefined;
  }
}
