import type { AwakeClock } from "../base/awake-clock.ts";
import { ChangeType, DISCOVERY_PATH } from "../protocol/extensions.ts";
import type { Pipeline } from "./pipeline.ts";

/** Kubernetes kills a pod 30 s after SIGTERM, and a leader has yet to hand over. */
const MAX_DRAIN_MS = 20_000;

/**
 * The last work of a server that stops. It reads no more from stock clients, and answers what it has read. A client that
 * has asked for warning is told to move, and is served until it hangs up, so that none of its requests is cut off.
 */
export class Drain {
  private readonly startedAt: number;
  private progressAt: number;
  private answered = 0;
  private readonly warned = new WeakSet<Pipeline>();

  constructor(
    private readonly awake: AwakeClock,
    /** It is over when no request has been answered for this long. */
    private readonly patience: number,
  ) {
    this.startedAt = this.progressAt = awake.now();
  }

  /** Returns whether it is over. `answered` is the server's count of answers. */
  advance(pipelines: Iterable<Pipeline>, answered: number): boolean {
    const now = this.awake.now();
    if (answered !== this.answered) this.progressAt = now;
    this.answered = answered;
    let isDrained = true;
    for (const pipeline of pipelines) if (!this.release(pipeline)) isDrained = false;
    return isDrained || now - this.progressAt > this.patience || now - this.startedAt > MAX_DRAIN_MS;
  }

  private release(pipeline: Pipeline): boolean {
    const { connection } = pipeline;
    if (connection.stage !== "established") return true;
    if (!connection.wantsStopWarning) {
      pipeline.stopReading();
      return pipeline.isDrained;
    }
    if (!this.warned.has(pipeline)) connection.output.event(ChangeType.deleted, DISCOVERY_PATH, -1, -1);
    this.warned.add(pipeline);
    return false;
  }
}
