import { Queue } from "../base/queue.ts";
import { Entry } from "../contracts/forwarding.ts";
import { MalformedError, Reader } from "../protocol/jute.ts";

/** A request's frame has at least an xid and an opcode. */
const MIN_REQUEST_BYTES = 8;

/** Requests of one session, one after another, each behind its length. */
export interface RequestGroup {
  readonly kind: "requests";
  readonly origin: number;
  readonly session: bigint;
  readonly identities: Reader;
  readonly frames: Reader;
}

export type Work =
  | RequestGroup
  | { readonly kind: "open"; readonly origin: number; readonly timeout: number; readonly serverId: number }
  | {
      readonly kind: "claim";
      readonly origin: number;
      readonly session: bigint;
      readonly timeout: number;
      readonly password: Buffer | null;
    }
  | { readonly kind: "barrier"; readonly origin: number; readonly reached: () => void };

/**
 * What servers have forwarded and the leader has not yet ordered, first come first served. Each server's credits bound
 * its share. Entries are checked as they come, so that a malformed one costs its sender the link and nothing more.
 */
export class Backlog {
  private readonly queue = new Queue<Work>();

  get first(): Work | undefined {
    return this.queue.at(0);
  }

  /** Signs of life do not wait, or a busy leader would expire sessions that it has heard from. */
  add(origin: number, entries: Reader, touched: (session: bigint, timeout: number) => void): void {
    const { queue } = this;
    while (entries.remaining > 0) {
      const entry = entries.byte();
      if (entry === Entry.requests) queue.push(readGroup(origin, entries));
      else if (entry === Entry.touch) touched(entries.long(), entries.int());
      else if (entry === Entry.open)
        queue.push({ kind: "open", origin, timeout: entries.int(), serverId: entries.int() });
      else if (entry === Entry.claim) {
        queue.push({
          kind: "claim",
          origin,
          session: entries.long(),
          timeout: entries.int(),
          password: entries.buffer(),
        });
      } else throw new MalformedError(`unknown entry ${entry}`);
    }
  }

  addBarrier(origin: number, reached: () => void): void {
    this.queue.push({ kind: "barrier", origin, reached });
  }

  removeFirst(): void {
    this.queue.shift();
  }

  removeAllOf(origin: number): void {
    for (const work of this.queue.drain()) if (work.origin !== origin) this.queue.push(work);
  }
}

function readGroup(origin: number, entries: Reader): RequestGroup {
  const { bytes, view } = entries;
  const session = entries.long();
  const identities = new Reader(bytes, entries.skip(entries.int()), entries.offset, view);
  const count = entries.int();
  const start = entries.offset;
  for (let left = count; left > 0; left--) {
    if (entries.span() < MIN_REQUEST_BYTES) throw new MalformedError("a request has no header");
  }
  return { kind: "requests", origin, session, identities, frames: new Reader(bytes, start, entries.offset, view) };
}
