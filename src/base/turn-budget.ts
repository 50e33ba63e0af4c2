/** One kind of work gets this much of a turn. A turn has a few kinds, and must stay far below a heartbeat interval. */
const SLICE_MS = 10;

/** The time that one kind of work has left in this turn of the event loop. It starts to run when it is first asked. */
export class TurnBudget {
  private endsAt: number | undefined = undefined;
  private readonly renew = (): void => {
    this.endsAt = undefined;
  };

  constructor(private readonly clock: { now(): number; defer(task: () => void): void }) {}

  get isSpent(): boolean {
    if (this.endsAt !== undefined) return this.clock.now() >= this.endsAt;
    this.endsAt = this.clock.now() + SLICE_MS;
    this.clock.defer(this.renew);
    return false;
  }
}
