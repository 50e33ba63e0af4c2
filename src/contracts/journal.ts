/** What replication needs of storage. Whatever is asked of a journal reaches the disk in the order asked. */
import type { Queue } from "../base/queue.ts";
import type { Batch } from "./batch.ts";
import type { SnapshotHead, SnapshotSink, StateMachine } from "./state-machine.ts";

/** Only an intact server counts in elections and quorums. The others may have forgotten what they once acknowledged. */
export const DATA_STATES = ["intact", "empty", "damaged"] as const;
export type DataState = (typeof DATA_STATES)[number];

export const NO_LEADER = -1;

/** What a server must remember across a crash, besides its log. */
export interface PersistentState {
  /** The server has promised `acceptedLeader` to follow nobody from an earlier epoch. */
  readonly acceptedEpoch: number;
  readonly acceptedLeader: number;
  readonly dataState: DataState;
  /** An operator emptied it to copy an ensemble's data. Until it has, it helps found no new ensemble. */
  readonly mustRejoin: boolean;
}

/** Where a reader of the log has got to. */
export interface LogCursor {
  after: bigint;
}

export interface OutgoingSnapshot {
  readonly head: SnapshotHead;
  /**
   * Reads the next chunk and hands it to the sink, or finishes the sink. Then it reports whether there is more, or
   * undefined for damage. Ask for one chunk at a time. It may call back at once, and never does after `close`.
   */
  feed(sink: SnapshotSink, done: (more: boolean | undefined) => void): void;
  close(): void;
}

/** Whoever takes in a snapshot waits for the disk once its backlog passes this. */
export const SNAPSHOT_BACKLOG_BYTES = 8 * 1024 * 1024;

export interface IncomingSnapshot {
  /** The bytes that wait in memory for the disk. */
  readonly backlog: number;
  write(chunk: Buffer): void;
  /** Calls back once there is no backlog, which may be at once. After `abandon` it need not. */
  whenWritten(done: () => void): void;
  abandon(): void;
  /** Makes it the whole history, in one atomic step. */
  install(): void;
}

export interface Journal {
  /** As last asked for, which may be ahead of the disk. */
  readonly persistent: PersistentState;
  /** The last zxid appended, and the last one on disk. */
  readonly last: bigint;
  readonly durable: bigint;
  /** The log holds everything after this zxid. */
  readonly logStart: bigint;
  /** The last commit point that is recorded on disk. A damaged server still knows it. */
  readonly durableCommit: bigint;
  /** While it is set, the history is unusable and only a snapshot can be taken in. */
  readonly damage: Error | undefined;
  readonly unsyncedBytes: number;
  /** When the step that the disk is working on began. */
  readonly busySince: number | undefined;

  /** Whether the files show a history. It is quick, and may be asked before they are loaded. */
  showsHistory(): boolean;
  /**
   * Replays what is committed into the machine, and hands back the rest. Damage is thrown, with nothing changed,
   * unless the server has peers to repair it from.
   */
  recover(machine: StateMachine, hasPeers: () => boolean, done: (tail: Queue<Batch>) => void): void;
  append(batch: Batch): void;
  /** Starts on what was appended. Other calls start by themselves. */
  flush(): void;
  /** Later records carry the commit point, and recovery applies the log that far. */
  commit(zxid: bigint): void;
  truncate(zxid: bigint): void;
  save(persistent: Partial<PersistentState>): void;
  /** Calls back, in a later turn, once all that was asked for so far is on disk. */
  whenFlushed(done: () => void): void;
  /**
   * Reads a slice of the log, moves the cursor on, and hands over the batches that end after it. It waits until the
   * disk has some. There may still be none, as while it seeks: ask again. Undefined means that the log no longer
   * reaches back that far, be it purged or damaged. The caller bounds memory, by asking for one slice at a time.
   */
  read(cursor: LogCursor, sliceBytes: number, done: (batches: Batch[] | undefined) => void): void;
  /** Opens a snapshot that the log continues. Without one, another is taken: ask again later. */
  openSnapshot(done: (snapshot: OutgoingSnapshot | undefined) => void): void;
  receiveSnapshot(head: SnapshotHead): IncomingSnapshot;
}
