import type { Authority } from "../../auth/authority.ts";
import { keyOf } from "../../base/text-key.ts";
import type { Batch } from "../../contracts/batch.ts";
import type { EpochStart } from "../../contracts/epochs.ts";
import type { Clock } from "../../contracts/host.ts";
import type { LogCursor } from "../../contracts/journal.ts";
import { Code, Op } from "../../protocol/codes.ts";
import { FROM_NOW, MAX_FEED_WAIT_MS, UNKNOWN_EPOCH } from "../../protocol/extensions.ts";
import { Writer } from "../../protocol/jute.ts";
import { fromByteString, pathFault } from "../../protocol/paths.ts";
import { epochOf } from "../../protocol/zxid.ts";
import type { CommittedLog } from "../../state/committed-log.ts";
import type { Database } from "../../state/database.ts";
import { ANSWERED_LATER, type Call } from "../call.ts";
import type { Connection } from "../connection.ts";
import { PathLengths } from "../path-lengths.ts";
import { isAnswering, type Serving } from "../serving.ts";
import type { Watches } from "../watches.ts";
import { changedPaths, writeChanges } from "./changes.ts";

/** What one connection's open requests may hold: some fifteen thousand of them. */
const MAX_HELD_BYTES = 4 * 1024 * 1024;
const REQUEST_BYTES = 256;
/** No page is made for a connection that has this much to read. */
const BACKLOG_BYTES = 1024 * 1024;
/** The feeds' share of one turn of the loop. */
const SLICE_MS = 2;

/** One request for the changes after a zxid. */
interface Poll {
  readonly connection: Connection;
  readonly xid: number;
  readonly path: string;
  readonly deadline: number;
  after: bigint;
  cursor: LogCursor;
}

export interface FeedParts {
  /** The open requests of all connections may hold this much. */
  readonly maxBytes: number;
  readonly watches: Pick<Watches, "catchUp">;
  readonly pulse: () => void;
  readonly clock: Clock;
  readonly serving: Serving;
  readonly authority: Authority;
  readonly database: Pick<Database, "tree" | "zxid">;
  readonly log: CommittedLog;
  readonly epochs: () => readonly EpochStart[];
}

interface Holdings {
  readonly polls: Set<Poll>;
  bytes: number;
}

/**
 * Serves the change feed. Each request gets one slice of the log, so the reader sets the pace and the server keeps
 * nothing between requests. One that has caught up is parked under its path, where other changes cost it nothing.
 */
export class Feeds {
  private readonly log: CommittedLog;
  /** Every connection that has used the feed. */
  private readonly readers = new Map<Connection, Holdings>();
  private readonly parked = new Map<string, Set<Poll>>();
  private readonly parkedLengths = new PathLengths();
  private readonly due = new Set<Poll>();
  /** Those that wait for the socket, the disk or a leader try again at the next tick. */
  private readonly postponed = new Set<Poll>();
  private heldBytes = 0;
  /** Those that need the log's files take turns, so that only one slice is in memory. */
  private readonly awaitingFile = new Set<Poll>();
  private isReadingFile = false;
  private isTurnDue = false;

  constructor(private readonly parts: FeedParts) {
    this.log = parts.log;
  }

  connectionClosed(connection: Connection): void {
    for (const poll of this.readers.get(connection)?.polls ?? []) this.forget(poll);
    if (this.readers.delete(connection) && this.readers.size === 0) this.log.forgetRecent();
  }

  handle(call: Call): number {
    const { body, connection, xid } = call;
    const { database, clock } = this.parts;
    const path = body.string("latin1") ?? "";
    const [after, wait] = [body.long(), body.int()];
    if (pathFault(fromByteString(path)) || after < FROM_NOW || after > database.zxid) return Code.BadArguments;
    if (body.remaining > 0 && this.isOtherEpoch(after, body.long())) return Code.BadArguments;
    const holdings = this.readers.get(connection) ?? { polls: new Set<Poll>(), bytes: 0 };
    this.readers.set(connection, holdings);
    if (after === FROM_NOW) {
      call.reply().long(database.zxid).long(this.log.start).int(0).long(this.epochIdAt(database.zxid));
      return Code.Ok;
    }
    if (holdings.bytes > MAX_HELD_BYTES || this.heldBytes > this.parts.maxBytes) return Code.Throttled;
    // An answer renews the session, so a late one would keep that of a silent client alive.
    const deadline = clock.now() + Math.min(wait, MAX_FEED_WAIT_MS, connection.timeout / 3);
    const poll = { connection, xid, path, deadline, after, cursor: { after } };
    holdings.polls.add(poll);
    this.hold(holdings, REQUEST_BYTES + path.length);
    this.schedule(poll);
    return ANSWERED_LATER;
  }

  /** It only notes who is concerned. Their pages are made later, so that no commit waits for them. */
  applied(batch: Batch): void {
    if (this.readers.size === 0) return;
    this.log.remember(batch);
    if (this.parked.size === 0) return;
    for (const changed of changedPaths(batch)) {
      this.parts.pulse();
      for (const path of this.parkedLengths.candidatesFor(changed)) {
        for (const poll of this.parked.get(keyOf(path)) ?? []) this.wake(poll, batch.previous);
      }
    }
  }

  tick(): void {
    for (const poll of this.postponed) this.schedule(poll);
    this.postponed.clear();
    const now = this.parts.clock.now();
    for (const polls of this.parked.values()) {
      for (const poll of polls) if (now >= poll.deadline) this.wake(poll, this.parts.database.zxid);
    }
  }

  /** Nothing that it wants happened while it was parked, up to `quietThrough`. */
  private wake(poll: Poll, quietThrough: bigint): void {
    this.unpark(poll);
    poll.after = quietThrough;
    poll.cursor = { after: quietThrough };
    this.schedule(poll);
  }

  private schedule(poll: Poll): void {
    this.due.add(poll);
    if (this.isTurnDue) return;
    this.isTurnDue = true;
    this.parts.clock.defer(() => this.takeTurn());
  }

  private takeTurn(): void {
    const { clock } = this.parts;
    const end = clock.now() + SLICE_MS;
    this.isTurnDue = false;
    let left = this.due.size;
    for (const poll of this.due) {
      if (left-- === 0 || clock.now() > end) {
        this.schedule(poll);
        return;
      }
      this.due.delete(poll);
      this.serve(poll);
    }
  }

  private serve(poll: Poll): void {
    if (this.putOffUnlessAnswerable(poll)) return;
    const batches = poll.after < this.parts.database.zxid ? this.log.recentAfter(poll.after) : [];
    if (batches) this.makePage(poll, batches);
    else if (this.log.isAwaitingDisk(poll.cursor)) this.postponed.add(poll);
    else {
      this.awaitingFile.add(poll);
      this.readFile();
    }
  }

  private putOffUnlessAnswerable(poll: Poll): boolean {
    const { output } = poll.connection;
    if (!isAnswering(this.parts.serving) || output.unsentBytes > BACKLOG_BYTES) this.postponed.add(poll);
    else if (output.backlog > BACKLOG_BYTES) this.schedule(poll);
    else return false;
    return true;
  }

  private readFile(): void {
    if (this.isReadingFile) return;
    for (const poll of this.awaitingFile) {
      if (this.putOffUnlessAnswerable(poll)) this.awaitingFile.delete(poll);
      else {
        this.isReadingFile = true;
        this.log.readFile(poll.cursor, (batches) => this.fileWasRead(poll, batches));
        return;
      }
    }
  }

  private fileWasRead(poll: Poll, batches: Batch[] | undefined): void {
    this.isReadingFile = false;
    // Its connection may have closed meanwhile.
    if (this.awaitingFile.delete(poll)) {
      if (poll.cursor.after !== poll.after) poll.cursor = { after: poll.after };
      if (batches?.length === 0) this.schedule(poll);
      else if (!this.putOffUnlessAnswerable(poll)) this.makePage(poll, batches);
    }
    this.readFile();
  }

  /** Without batches, the history that it asks for is gone. */
  private makePage(poll: Poll, batches: Batch[] | undefined): void {
    const { database, clock } = this.parts;
    const changes = new Writer();
    const next = batches?.[0];
    if (next && next.previous < poll.after && poll.after < next.first) {
      // This history went on without that zxid, as after a restore. The reader has seen changes that are undone.
      this.answer(poll, poll.after, next.first, 0, changes);
      return;
    }
    const count = writeChanges(database.tree, this.parts.authority, poll, batches ?? [], changes);
    const position = batches?.at(-1)?.last ?? poll.after;
    if (count === 0 && position === database.zxid && clock.now() < poll.deadline) {
      this.parked.set(keyOf(poll.path), (this.parked.get(keyOf(poll.path)) ?? new Set<Poll>()).add(poll));
      this.parkedLengths.tally(poll.path, 1);
      return;
    }
    // The oldest zxid lies beyond the position exactly when the history is gone.
    const oldest = batches && position < this.log.start ? position : this.log.start;
    this.answer(poll, position, oldest, count, changes);
  }

  private answer(poll: Poll, position: bigint, oldest: bigint, count: number, changes: Writer): void {
    const { connection } = poll;
    this.forget(poll);
    this.parts.watches.catchUp(connection);
    connection.output.reply(poll.xid, Code.Ok, (out) =>
      out.long(position).long(oldest).int(count).raw(changes.written()).long(this.epochIdAt(position)),
    );
    // Time spent waiting for a change is no latency.
    connection.output.countAnswer(poll.xid, Op.changes, 0);
  }

  private epochIdAt(zxid: bigint): bigint {
    const wanted = epochOf(zxid);
    return this.parts.epochs().findLast(({ epoch }) => epoch === wanted)?.id ?? UNKNOWN_EPOCH;
  }

  /** A server that was wiped uses the same zxids again, in epochs with other ids. */
  private isOtherEpoch(zxid: bigint, theirs: bigint): boolean {
    const ours = this.epochIdAt(zxid);
    return ours !== UNKNOWN_EPOCH && theirs !== UNKNOWN_EPOCH && ours !== theirs;
  }

  private hold(holdings: Holdings, bytes: number): void {
    holdings.bytes += bytes;
    this.heldBytes += bytes;
  }

  private unpark(poll: Poll): void {
    const polls = this.parked.get(keyOf(poll.path));
    if (!polls?.delete(poll)) return;
    this.parkedLengths.tally(poll.path, -1);
    if (polls.size === 0) this.parked.delete(keyOf(poll.path));
  }

  private forget(poll: Poll): void {
    const holdings = this.readers.get(poll.connection);
    if (holdings?.polls.delete(poll)) this.hold(holdings, -(REQUEST_BYTES + poll.path.length));
    this.unpark(poll);
    this.due.delete(poll);
    this.postponed.delete(poll);
    this.awaitingFile.delete(poll);
  }
}
