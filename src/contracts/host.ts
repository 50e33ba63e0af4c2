/**
 * What the core is handed in place of I/O. `server/` builds it from Node, and the simulator from a seed.
 *
 * A host never calls back from within a call that the core made. An exception that escapes any of its calls into
 * the core stops that server: the host must call nothing in it again.
 */

import type { LogEvent } from "../base/log-events.ts";
import type { LogLevel } from "../protocol/control.ts";
import type { Member } from "./membership.ts";
import type { Meter } from "./meter.ts";

export interface Clock {
  /** Monotonic milliseconds. */
  now(): number;
  /** Whole milliseconds since 1970. It may step either way, so it never measures a timeout. */
  wallTime(): number;
  /** Runs `task` at the end of the loop's turn, or of the next one when it is called from such a task. */
  defer(task: () => void): void;
  /** Returns the function that cancels it. */
  every(ms: number, task: () => void): () => void;
}

export interface Random {
  /** In [0, 1). */
  fraction(): number;
  /** Fit for secrets. */
  bytes(length: number): Buffer;
}

/** The message is for people, and the event says the same for programs. */
export interface Log {
  debug(message: string, event?: LogEvent): void;
  info(message: string, event?: LogEvent): void;
  warn(message: string, event?: LogEvent): void;
  error(message: string, event?: LogEvent): void;
  /** Sets the least that is logged or, without a level, goes back to the usual one. It returns the level in force. */
  overrideLevel?(level?: LogLevel): LogLevel;
}

/** One end of a byte stream. */
export interface Link {
  /** The other end's IP address. */
  readonly address: string;
  readonly port: number;
  /** Set where the host has authenticated a peer: whether it may speak as that server. */
  readonly mayBe?: (serverId: number) => boolean;
  /**
   * Sends the chunks in one write. True means that they are gone and their memory may be reused. After false they
   * belong to the link, and `drained` follows once nothing is left to send.
   */
  send(chunks: readonly Uint8Array[]): boolean;
  pause(): void;
  resume(): void;
  /** Hangs up after what was sent has left. The handler hears nothing more. */
  end(): void;
  /** Hangs up at once. The handler hears nothing more. */
  destroy(): void;
}

export interface LinkHandler {
  /** The chunk is the handler's to keep. */
  data(chunk: Buffer): void;
  drained(): void;
  /** The other end has taken some of what waits for it, though not all. */
  progressed?(): void;
  /** Asked when the other end has closed its half. True keeps the link open, and the handler must then end it. */
  owesAnswer?(): boolean;
  /** The other end hung up, or the link failed or could not be made. */
  closed(reason: string): void;
}

/** The handler of a link that is refused. */
export const NO_HANDLER: LinkHandler = { data(): void {}, drained(): void {}, closed(): void {} };

export type PeerPort = "election" | "quorum";

export interface Network {
  /** Resolves the member's names afresh. The link takes sends at once, and delivers them when it is up. */
  dial(member: Member, port: PeerPort, handler: LinkHandler): Link;
}

export type Done = (error?: Error | null) => void;

/** Without an error there is a value. */
export type DoneWith<T> = (error?: Error | null, value?: T) => void;

/**
 * Calls without a callback block the loop and throw when they fail, so they are for recovery and the offline tools.
 * Calls with one may finish in any order, and the file stays open until they have.
 */
export interface DiskFile {
  size(): number;
  /** Fills `into` unless the file ends first, and returns the number of bytes read. */
  read(into: Uint8Array, position: number): number;
  readAsync(into: Uint8Array, position: number, done: DoneWith<number>): void;
  /** Writes all of the chunks, which must not change until it is done. */
  write(chunks: readonly Uint8Array[], position: number, done: Done): void;
  /** Cuts the file, or extends it with zeros. */
  resize(size: number, done: Done): void;
  /** Makes finished writes and the size durable. */
  sync(done: Done): void;
  close(): void;
}

export interface OpenedFile {
  readonly file: DiskFile;
  readonly size: number;
}

export interface Folder {
  /** For messages. */
  readonly path: string;
  list(): string[];
  listAsync(done: DoneWith<string[]>): void;
  /** Opens for reading and writing. An open file outlives its removal. */
  open(name: string): DiskFile;
  /** Opens for reading. */
  openAsync(name: string, done: DoneWith<OpenedFile>): void;
  /** Opens a file in which each write is durable by the time that it is done. */
  openDurable(name: string, done: DoneWith<DiskFile>): void;
  /** Opens an empty file, in place of any of that name. */
  create(name: string, done: DoneWith<DiskFile>): void;
  /** Replaces `to` atomically. */
  rename(from: string, to: string, done: Done): void;
  remove(name: string, done: Done): void;
  /** Makes finished creations, renames and removals durable. */
  sync(done: Done): void;
}

export interface Host {
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Log;
  readonly network: Network;
  /** Snapshots and the state file. */
  readonly dataFolder: Folder;
  /** Log segments. It may be the data folder. */
  readonly logFolder: Folder;
  /** Without it, nothing is measured. */
  readonly meter?: Meter;
  /** It is told before work for which all requests wait: a large multi or close of a session, or a burst of writes. */
  readonly beforeLongStep?: () => void;
}
