/** What the three kinds of file have in common: their names, their first frame, and how damage is reported. */
import { beginFrame, endFrame, type Frame, MAX_FRAME_BYTES, openFrame } from "../contracts/frames.ts";
import type { Folder, OpenedFile } from "../contracts/host.ts";
import { MalformedError, type Reader, Writer } from "../protocol/jute.ts";
import { FileWindow } from "./file-window.ts";
import { type Job, listed, resultOf } from "./jobs.ts";

export const FORMAT_VERSION = 1;
const HEADER_FRAME = 0;

export type FileKind = "state" | "log" | "snapshot";

export class DamageError extends Error {
  override readonly name = "DamageError";

  constructor(
    readonly folder: Folder,
    readonly file: string,
    readonly offset: number,
    fault: string,
  ) {
    super(`${folder.path}/${file} is damaged at offset ${offset}: ${fault}`);
  }
}

/** A snapshot is the state at its zxid, and a log segment holds what came after its zxid. */
export interface DataFile {
  readonly name: string;
  /** Rises when a leader's snapshot replaces the history. */
  readonly generation: number;
  readonly zxid: bigint;
}

export function dataFile(kind: "log" | "snapshot", generation: number, zxid: bigint): DataFile {
  return { name: `zabra-${generation}-${zxid.toString(16).padStart(16, "0")}.${kind}`, generation, zxid };
}

/** Oldest first. */
export function listFiles(folder: Folder, kind: "log" | "snapshot"): DataFile[] {
  return filesAmong(folder.list(), kind);
}

export function* listFilesAsync(folder: Folder, kind: "log" | "snapshot"): Job<DataFile[]> {
  return filesAmong(yield* listed(folder), kind);
}

function filesAmong(names: readonly string[], kind: "log" | "snapshot"): DataFile[] {
  const files = names.flatMap((name) => {
    const match = /^zabra-(\d+)-([0-9a-f]{16})\.(\w+)$/.exec(name);
    return match?.[3] === kind ? [{ name, generation: Number(match[1]), zxid: BigInt(`0x${match[2]}`) }] : [];
  });
  return files.sort((a, b) => a.generation - b.generation || Number(a.zxid - b.zxid));
}

export function encodeHeader(kind: FileKind, fields: (out: Writer) => void): Buffer {
  const out = new Writer();
  beginFrame(out, HEADER_FRAME);
  fields(out.string(`zabra ${kind}`).int(FORMAT_VERSION));
  return endFrame(out, 0).written();
}

/**
 * Opens a file and fetches its header, off the loop. A purge or a cut may remove the file meanwhile, so it gives
 * nothing once the file is no longer wanted.
 */
export function fetchHeader(folder: Folder, name: string): Job<FileWindow>;
export function fetchHeader(folder: Folder, name: string, isWanted: () => boolean): Job<FileWindow | undefined>;
export function* fetchHeader(
  folder: Folder,
  name: string,
  isWanted = (): boolean => true,
): Job<FileWindow | undefined> {
  const opened = yield* resultOf<OpenedFile | undefined>((done) =>
    folder.openAsync(name, (error, file) => done(isWanted() ? error : undefined, file)),
  );
  if (!opened) return undefined;
  const window = new FileWindow(opened);
  yield* fetchFrame(window, 0);
  if (isWanted()) return window;
  window.close();
  return undefined;
}

export function* fetchFrame(window: FileWindow, offset: number): Job {
  yield* window.fetch(offset, 4);
  if (window.isClosed || offset + 4 > window.size) return;
  const length = window.bytesAt(offset, 4).readUInt32BE(0) + 4;
  if (length <= Math.min(MAX_FRAME_BYTES, window.size - offset)) yield* window.fetch(offset, length);
}

/** Reads the frames of a file in order. Whatever does not decode becomes a `DamageError` that says where. */
export class FrameFile {
  offset = 0;

  constructor(
    readonly folder: Folder,
    readonly name: string,
    readonly window: FileWindow = FileWindow.open(folder, name),
  ) {}

  get size(): number {
    return this.window.size;
  }

  header<T>(kind: FileKind, fields: (reader: Reader) => T): T {
    return this.next(({ type, payload }) => {
      if (type !== HEADER_FRAME || payload.string() !== `zabra ${kind}`) throw new MalformedError(`not a ${kind} file`);
      const version = payload.int();
      if (version === FORMAT_VERSION) return fields(payload);
      throw new Error(
        `${this.folder.path}/${this.name} has format version ${version}, and this release reads only ` +
          `version ${FORMAT_VERSION}. Start the newer Zabra that wrote it.`,
      );
    });
  }

  next<T>(decode: (frame: Frame) => T): T {
    const start = this.offset;
    try {
      const length = this.read(start, 4).readUInt32BE(0) + 4;
      const frame = openFrame(this.read(start, length));
      this.offset += length;
      return decode(frame);
    } catch (error) {
      throw error instanceof MalformedError ? new DamageError(this.folder, this.name, start, error.message) : error;
    }
  }

  close(): void {
    this.window.close();
  }

  private read(position: number, length: number): Buffer {
    const fits = length <= Math.min(MAX_FRAME_BYTES, this.size - position);
    const bytes = fits ? this.window.bytesAt(position, length) : undefined;
    if (bytes?.length !== length) throw new MalformedError("the file ends too soon");
    return bytes;
  }
}

/** Runs `read`, and returns damage instead of throwing it. */
export function catchDamage<T>(read: () => T): T | DamageError {
  try {
    return read();
  } catch (error) {
    if (error instanceof DamageError) return error;
    throw error;
  }
}
