/**
 * Milliseconds that this server was running. It stands still while the process is paused, so a server that was itself
 * away reads its sockets before it blames a peer or a client for their silence.
 */
export class AwakeClock {
  private total = 0;
  private lastBeat: number;

  /** A gap between two beats counts as `longestGap` at most. */
  constructor(
    private readonly clock: { now(): number },
    private readonly longestGap: number,
  ) {
    this.lastBeat = clock.now();
  }

  now(): number {
    return this.total + Math.min(this.clock.now() - this.lastBeat, this.longestGap);
  }

  beat(): void {
    this.total = this.now();
    this.lastBeat = this.clock.now();
  }
}
