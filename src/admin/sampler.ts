/** About this many events are sampled in a second. Measuring every batch costs about a tenth of the writes' throughput. */
const SAMPLES_PER_SECOND = 100;

/** Picks every event while they are few, and ever fewer as they grow. The samples' weights add up to the events. */
export class Sampler {
  /** How many events the latest sample stands for. */
  weight = 0;
  private passed = 0;
  private gap = 1;
  private stride = 1;
  private samples = 0;
  private events = 0;

  takes(): boolean {
    if (++this.passed < this.gap) return false;
    this.weight = this.passed;
    this.events += this.passed;
    this.passed = 0;
    if (++this.samples % (2 * SAMPLES_PER_SECOND) === 0) this.stride *= 8;
    // A fixed gap could keep step with a client's loop, and always pick the same request of it.
    this.gap = 1 + Math.floor(Math.random() * (2 * this.stride - 1));
    return true;
  }

  beginSecond(): void {
    this.stride = Math.max(1, Math.ceil(this.events / SAMPLES_PER_SECOND));
    this.gap = 1;
    this.samples = this.events = 0;
  }
}
