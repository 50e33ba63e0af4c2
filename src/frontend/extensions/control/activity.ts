import { Code, Op } from "../../../protocol/codes.ts";
import { type Reader, viewOf } from "../../../protocol/jute.ts";
import { isCreate, isDelete, type Transactions, TxnType } from "../../../tree/transactions.ts";
import type { Connection } from "../../connection.ts";
import type { Request } from "../../request.ts";
import { Column, type Use } from "./busy-paths.ts";
import type { Tally } from "./tally.ts";

const SLASH = 0x2f;
/** Each part of a multi starts with its opcode, a flag and a code. */
const PART_HEADER_BYTES = 9;
/** An event's path is told from others by this much of it. */
const EVENT_PATH_BYTES = 4096;

/** The frontend tells it of every request and event, but only while `isWatched`. It passes them to the open tallies. */
export class Activity {
  isWatched = false;
  private tallies: readonly Tally[] = [];
  private readonly eventPath = Buffer.alloc(EVENT_PATH_BYTES);
  private readonly eventView = viewOf(this.eventPath);

  open(tally: Tally): void {
    this.tallies = [...this.tallies, tally];
    this.isWatched = true;
  }

  close(tally: Tally): void {
    this.tallies = this.tallies.filter((other) => other !== tally);
    this.isWatched = this.tallies.length > 0;
  }

  /** The request's body began at `start`. */
  answered(connection: Connection, op: number, body: Reader, start: number, code: number, replyBytes: number): void {
    if (op === Op.ping || op === Op.control) return;
    const bytes = body.end - start + replyBytes;
    for (const tally of this.tallies) {
      tally.count(connection, Column.reads, bytes, code !== Code.Ok);
      countRequestPath(tally, op, body.view, start, body.end, Column.reads, bytes, code !== Code.Ok);
    }
  }

  /** A multi is one write of its session, and one of each path that it changes. */
  applied({ connection, op, view, start, end }: Request, transaction: Transactions, replyBytes: number): void {
    const hasFailed = transaction.type === TxnType.error;
    const bytes = end - start + replyBytes;
    for (const tally of this.tallies) {
      tally.count(connection, Column.writes, bytes, hasFailed);
      if (op === Op.multi && !hasFailed) countChanges(tally, transaction);
      else countRequestPath(tally, op, view, start, end, Column.writes, bytes, hasFailed);
    }
  }

  /** The path is a byte string. */
  notified(connection: Connection, path: string): void {
    const length = this.eventPath.write(path, "latin1");
    for (const tally of this.tallies) {
      tally.count(connection, Column.events, path.length, false);
      tally.countPath(this.eventView, 0, length, false, Column.events, path.length, false);
    }
  }
}

/** Nearly every request starts with a path. One that has none, or is malformed, counts under no path. */
function countRequestPath(
  tally: Tally,
  op: number,
  view: DataView,
  start: number,
  end: number,
  use: Use,
  bytes: number,
  hasFailed: boolean,
): void {
  const at = start + (op === Op.multi || op === Op.multiRead ? PART_HEADER_BYTES : 0) + 4;
  if (at >= end) return;
  const length = view.getInt32(at - 4);
  if (length <= 0 || length > end - at || view.getUint8(at) !== SLASH) return;
  const isParent = isCreate(op) || isDelete(op);
  tally.countPath(view, at, isParent ? parentLength(view, at, length) : length, isParent, use, bytes, hasFailed);
}

function countChanges(tally: Tally, transaction: Transactions): void {
  const { view } = transaction.rewind();
  for (let change = transaction.nextChange(); change; change = transaction.nextChange()) {
    const { type, pathStart, pathLength, dataLength } = change;
    if (type === TxnType.check) continue;
    const isParent = isCreate(type) || isDelete(type);
    const length = isParent ? parentLength(view, pathStart, pathLength) : pathLength;
    tally.countPath(view, pathStart, length, isParent, Column.writes, pathLength + Math.max(0, dataLength), false);
  }
}

/** A leak's names are all different, and only their parent shows it. The length includes the last slash. */
function parentLength(view: DataView, start: number, pathLength: number): number {
  let length = pathLength;
  while (length > 1 && view.getUint8(start + length - 1) !== SLASH) length--;
  return length;
}
