/** A snapshot file for a caller who is not cleared for everything. The work is done a chunk each turn. */
import { randomFillSync } from "node:crypto";
import type { FileHandle } from "node:fs/promises";
import { Readable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { beginFrame, endFrame, type Frame, MAX_FRAME_BYTES, openFrame } from "../../contracts/frames.ts";
import { MalformedError, Writer } from "../../protocol/jute.ts";
import type { Acl } from "../../protocol/records.ts";
import { FrameType } from "../../storage/snapshot-files.ts";
import { decodeAcl } from "../../tree/acls.ts";
import { type Preamble, readPreamble } from "../../tree/capture.ts";
import { type LimitedClearance, Refusal } from "./command.ts";

const ACL_ENTRIES_PER_TURN = 4096;
const LENGTH_BYTES = 4;

const REFUSAL =
  "The snapshot would hold values or ACLs that the client port refuses you. Run `zabra backup` on the server's " +
  "machine as its user, log in as the super user, or have / grant you every permission by name. " +
  "zabra.admin.openSnapshots=true turns this check off.";

export async function requireSightOf(
  acls: Iterable<{ readonly entries: readonly Acl[] }>,
  clearance: LimitedClearance,
  signal: AbortSignal,
): Promise<void> {
  let checked = 0;
  for (const { entries } of acls) {
    if (!clearance.maySee(entries)) throw new Refusal(403, REFUSAL);
    checked += entries.length;
    if (checked < ACL_ENTRIES_PER_TURN) continue;
    checked = 0;
    await nextTurn(undefined, { signal });
  }
}

/** Refuses unless the caller may see every node. The copy has the file's length, and random session passwords. */
export async function limitedCopy(
  file: FileHandle,
  clearance: LimitedClearance,
  signal: AbortSignal,
): Promise<Readable> {
  try {
    for await (const { preamble } of framesOf(file, "preamble")) {
      signal.throwIfAborted();
      await requireSightOf(preamble?.acls.map(decodeAcl) ?? [], clearance, signal);
    }
  } catch (error) {
    await file.close();
    throw error;
  }
  return Readable.from(withRandomPasswords(file), { objectMode: false }).once("close", () => {
    file.close().catch(() => {});
  });
}

async function* withRandomPasswords(file: FileHandle): AsyncGenerator<Buffer> {
  for await (const { frame, preamble } of framesOf(file, "all")) {
    if (!preamble?.passwords.length) {
      yield frame.bytes;
      continue;
    }
    for (const password of preamble.passwords) randomFillSync(password);
    const out = new Writer(frame.bytes.length);
    beginFrame(out, frame.type);
    yield endFrame(out.raw(payloadOf(frame)), 0).written();
  }
}

/** Each checksum is checked, so that a new one never hides damage. Chunks before the nodes come with their preamble. */
async function* framesOf(
  file: FileHandle,
  extent: "preamble" | "all",
): AsyncGenerator<{ frame: Frame; preamble?: Preamble }> {
  const { size } = await file.stat();
  const read = async (position: number, length: number): Promise<Buffer> => {
    if (length > Math.min(MAX_FRAME_BYTES, size - position)) throw new MalformedError("the snapshot ends too soon");
    return (await file.read(Buffer.alloc(length), 0, length, position)).buffer;
  };
  let reachedNodes = false;
  for (let offset = 0; offset < size && (extent === "all" || !reachedNodes); ) {
    const length = LENGTH_BYTES + (await read(offset, LENGTH_BYTES)).readUInt32BE(0);
    const frame = openFrame(await read(offset, length));
    offset += length;
    const preamble: Preamble | undefined =
      frame.type === FrameType.chunk && !reachedNodes ? readPreamble(payloadOf(frame)) : undefined;
    reachedNodes ||= preamble?.reachesNodes ?? false;
    yield { frame, preamble };
  }
}

function payloadOf({ bytes, payload }: Frame): Buffer {
  return bytes.subarray(payload.offset);
}
