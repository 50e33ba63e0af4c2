import type { Clock } from "../../../contracts/host.ts";
import { Code, Op } from "../../../protocol/codes.ts";
import { type Reader, viewOf } from "../../../protocol/jute.ts";
import { mix } from "../../../tree/hash.ts";
import { isCreate, isDelete, type Transactions, TxnType } from "../../../tree/transactions.ts";
import type { Connection } from "../../connection.ts";
import type { Request } from "../../request.ts";
import { Column, type Sample, type Use } from "./busy-paths.ts";
import type { Tally } from "./tally.ts";

/** Above this rate only samples are counted, so that counting takes a small part of a core at any load. */
const COUNTS_PER_MS = 1;
/** A flood does not wait for the next tick to be noticed. */
const MAX_COUNTS_PER_TICK = 600;
const SLASH = 0x2f;
/** Each part of a multi starts with its opcode, a flag and a code. */
const PART_HEADER_BYTES = 9;
/** An event's path is told from others by this much of it. */
const EVENT_PATH_BYTES = 4096;

/** The frontend tells it of each request and event for which `wantsNext` is true. It passes them to the open tallies. */
export class Activity {
  private tallies: readonly Tally[] = [];
  private isWatched = false;
  /** On average one in `stride` is counted. The next is `countdown` away, and stands for `gap` of them. */
  private stride = 1;
  private gap = 1;
  private countdown = 1;
  private dice = 1;
  /** How many have passed since the last tick. */
  private passed = 0;
  private tickedAt = 0;
  private readonly sample: Sample = { use: Column.reads, weight: 1, bytes: 0, hasFailed: false };
  private readonly eventPath = Buffer.alloc(EVENT_PATH_BYTES);
  private readonly eventView = viewOf(this.eventPath);

  constructor(private readonly clock: Clock) {}

  open(tally: Tally): void {
    if (!this.isWatched) {
      this.stride = this.gap = this.countdown = 1;
      this.passed = 0;
      this.tickedAt = this.clock.now();
    }
    this.tallies = [...this.tallies, tally];
    this.isWatched = true;
  }

  close(tally: Tally): void {
    this.tallies = this.tallies.filter((other) => other !== tally);
    this.isWatched = this.tallies.length > 0;
  }

  tick(): void {
    if (!this.isWatched) return;
    const now = this.clock.now();
    const affordable = COUNTS_PER_MS * Math.max(1, now - this.tickedAt);
    this.stride = Math.max(1, Math.ceil((this.passed * this.tallies.length) / affordable));
    this.passed = 0;
    this.tickedAt = now;
  }

  wantsNext(): boolean {
    return this.isWatched && --this.countdown <= 0;
  }

  /** The request's body began at `start`. */
  answered(connection: Connection, op: number, body: Reader, start: number, code: number, replyBytes: number): void {
    const sample = this.take(Column.reads, body.end - start + replyBytes, code !== Code.Ok);
    if (op === Op.ping) return;
    for (const tally of this.tallies) {
      tally.count(connection, sample);
      countRequestPath(tally, op, body.view, start, body.end, sample);
    }
  }

  /** A multi is one write of its session, and one of each path that it changes. */
  applied({ connection, op, view, start, end }: Request, transaction: Transactions, replyBytes: number): void {
    const sample = this.take(Column.writes, end - start + replyBytes, transaction.type === TxnType.error);
    for (const tally of this.tallies) {
      tally.count(connection, sample);
      if (op === Op.multi && !sample.hasFailed) countChanges(tally, transaction, { ...sample });
      else countRequestPath(tally, op, view, start, end, sample);
    }
  }

  /** The path is a byte string. */
  notified(connection: Connection, path: string): void {
    const sample = this.take(Column.events, path.length, false);
    const length = this.eventPath.write(path, "latin1");
    for (const tally of this.tallies) {
      tally.count(connection, sample);
      tally.countPath(this.eventView, 0, length, false, sample);
    }
  }

  /** The gaps vary, or a client's loop of requests could fall into step with them. */
  private take(use: Use, bytes: number, hasFailed: boolean): Sample {
    const { sample } = this;
    sample.use = use;
    sample.weight = this.gap;
    sample.bytes = bytes;
    sample.hasFailed = hasFailed;
    this.passed += this.gap;
    if (this.passed > MAX_COUNTS_PER_TICK * this.stride) this.stride *= 2;
    this.dice = mix(this.dice, this.passed);
    this.gap = this.countdown = 1 + ((this.dice >>> 0) % (2 * this.stride - 1));
    return sample;
  }
}

/** Nearly every request starts with a path. One that has none, or is malformed, counts under no path. */
function countRequestPath(tally: Tally, op: number, view: DataView, start: number, end: number, sample: Sample): void {
  const at = start + (op === Op.multi || op === Op.multiRead ? PART_HEADER_BYTES : 0) + 4;
  if (at >= end) return;
  const length = view.getInt32(at - 4);
  if (length <= 0 || length > end - at || view.getUint8(at) !== SLASH) return;
  const isParent = isCreate(op) || isDelete(op);
  tally.countPath(view, at, isParent ? parentLength(view, at, length) : length, isParent, sample);
}

function countChanges(tally: Tally, transaction: Transactions, sample: Sample): void {
  const { view } = transaction.rewind();
  for (let change = transaction.nextChange(); change; change = transaction.nextChange()) {
    const { type, pathStart, pathLength, dataLength } = change;
    if (type === TxnType.check) continue;
    const isParent = isCreate(type) || isDelete(type);
    sample.bytes = pathLength + Math.max(0, dataLength);
    tally.countPath(
      view,
      pathStart,
      isParent ? parentLength(view, pathStart, pathLength) : pathLength,
      isParent,
      sample,
    );
  }
}

/** A leak's names are all different, and only their parent shows it. The length includes the last slash. */
function parentLength(view: DataView, start: number, pathLength: number): number {
  let length = pathLength;
  while (length > 1 && view.getUint8(start + length - 1) !== SLASH) length--;
  return length;
}
