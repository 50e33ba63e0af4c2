/** Zabra's own files and peer messages are made of frames: length, CRC-32, type, payload. */
import { crc32 } from "node:zlib";
import { MalformedError, Reader, type Writer } from "../protocol/jute.ts";

const CHECKSUM_AT = 4;
const TYPE_AT = 8;
export const FRAME_HEADER_BYTES = 9;
export const MAX_FRAME_BYTES = 2 ** 30;

export interface Frame {
  readonly type: number;
  /** The whole frame. */
  readonly bytes: Buffer;
  readonly payload: Reader;
}

/** Returns where the frame starts, for `endFrame`. */
export function beginFrame(out: Writer, type: number): number {
  const start = out.reserve(TYPE_AT);
  out.byte(type);
  return start;
}

export function endFrame(out: Writer, start: number): Writer {
  out.view.setUint32(start + CHECKSUM_AT, crc32(out.bytes.subarray(start + TYPE_AT, out.length)));
  return out.endSized(start);
}

export function checksumOf(frame: Buffer): number {
  return frame.readUInt32BE(CHECKSUM_AT);
}

export function openFrame(bytes: Buffer): Frame {
  if (bytes.length < FRAME_HEADER_BYTES || bytes.readInt32BE(0) !== bytes.length - CHECKSUM_AT) {
    throw new MalformedError("a frame has the wrong length");
  }
  if (checksumOf(bytes) !== crc32(bytes.subarray(TYPE_AT))) throw new MalformedError("a frame fails its checksum");
  return { type: bytes[TYPE_AT], bytes, payload: new Reader(bytes, FRAME_HEADER_BYTES) };
}
