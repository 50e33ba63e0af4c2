import { Queue } from "../base/queue.ts";
import type { Writer } from "../protocol/jute.ts";
import type { Call } from "./call.ts";
import { ConnectionLossError } from "./errors.ts";
import { MAX_INT } from "./options.ts";

const MAX_BYTES = 64 * 1024 * 1024;
/** Roughly what a waiting call holds besides its request. */
const BYTES_PER_CALL = 512;

interface Waiting {
  readonly call: Call;
  readonly body: Writer;
  readonly deadline: number;
}

/** The calls made while there is no connection, bounded in time and in bytes. */
export class Backlog {
  private readonly waiting = new Queue<Waiting>();
  private bytes = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly describeFailures: () => string) {}

  add(call: Call, body: Writer, patience: number): void {
    if (this.bytes > MAX_BYTES) {
      this.refuse(call, `${this.waiting.length} calls already wait for a connection`);
      return;
    }
    this.bytes += body.length + BYTES_PER_CALL;
    this.waiting.push({ call, body, deadline: performance.now() + patience });
    if (this.waiting.length === 1) this.refuseOverdue();
  }

  /** Removes and returns the calls that are still wanted. */
  drain(): Waiting[] {
    clearTimeout(this.timer);
    this.bytes = 0;
    return this.waiting.drain().filter(({ call }) => !call.settled);
  }

  private refuseOverdue(): void {
    for (let first = this.waiting.at(0); first; first = this.waiting.at(0)) {
      const left = first.deadline - performance.now();
      if (left > 0) {
        clearTimeout(this.timer);
        this.timer = setTimeout(() => this.refuseOverdue(), Math.min(left, MAX_INT));
        return;
      }
      this.waiting.shift();
      this.bytes -= first.body.length + BYTES_PER_CALL;
      this.refuse(first.call, `no server was reached in time: ${this.describeFailures()}`);
    }
  }

  private refuse(call: Call, reason: string): void {
    call.fail(new ConnectionLossError({ path: call.request.path }, `not sent, since ${reason}`));
  }
}
