/** One kind of work gets this much of a turn. A turn has a few kinds, and must stay far below a heartbeat interval. */
const SLICE_MS = 10;

/** The time that one kind of work has left in this turn of the event loop. It starts to run when it is first asked. */
export class TurnBudget {
  private endsAt: number | undefined = undefined;
  private sliceMs: number;
  private wasSpent = false;
  private readonly renew = (): void => {
    this.sliceMs = this.wasSpent ? Math.min(2 * this.sliceMs, SLICE_MS) : this.firstSliceMs;
    this.endsAt = undefined;
    this.wasSpent = false;
  };

  /** A shorter first slice doubles for as long as each is used up. */
  constructor(
    private readonly clock: { now(): number; defer(task: () => void): void },
    private readonly firstSliceMs = SLICE_MS,
  ) {
    this.sliceMs = firstSliceMs;
  }

  get isSpent(): boolean {
    if (this.endsAt === undefined) {
      this.endsAt = this.clock.now() + this.sliceMs;
      this.clock.defer(this.renew);
    } else this.wasSpent = this.clock.now() >= this.endsAt;
    return this.wasSpent;
  }
}
