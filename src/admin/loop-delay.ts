import type { Summary } from "./summary.ts";

const SAMPLE_MS = 100;
const SAMPLES_KEPT = 60_000 / SAMPLE_MS;

/** How late the event loop runs a timer, in milliseconds. */
export class LoopDelay {
  private readonly recent = new Float32Array(SAMPLES_KEPT);
  private sampledAt = performance.now();
  private readonly timer = setInterval(() => this.sample(), SAMPLE_MS).unref();

  constructor(private readonly summary: Summary) {}

  get worstOfLastMinute(): number {
    return Math.max(...this.recent);
  }

  close(): void {
    clearInterval(this.timer);
  }

  private sample(): void {
    const now = performance.now();
    const delay = Math.max(0, now - this.sampledAt - SAMPLE_MS);
    this.sampledAt = now;
    this.recent[this.summary.count % SAMPLES_KEPT] = delay;
    this.summary.add(delay);
  }
}
