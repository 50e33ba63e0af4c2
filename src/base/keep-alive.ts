/** Reading the clock costs as much as a small change, so only every so many pulses do it. */
const PULSES_PER_CHECK = 32;

/** Lets work that must be one step, such as a multi, tell the other servers that this one is busy and not dead. */
export class KeepAlive {
  private countdown = PULSES_PER_CHECK;
  private lastSign: number;

  /** `sayBusy` is called once in each `interval` that passes without a tick. */
  constructor(
    private readonly clock: { now(): number },
    private readonly interval: number,
    private readonly sayBusy: () => void,
  ) {
    this.lastSign = clock.now();
  }

  /** A loop whose length a client decides calls this in each round. */
  readonly pulse = (): void => {
    if (--this.countdown > 0) return;
    this.countdown = PULSES_PER_CHECK;
    const now = this.clock.now();
    if (now - this.lastSign < this.interval) return;
    this.lastSign = now;
    this.sayBusy();
  };

  /** The timers have run, so the ordinary heartbeats are getting through. */
  ticked(): void {
    this.lastSign = this.clock.now();
  }
}
