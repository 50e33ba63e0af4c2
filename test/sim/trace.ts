import { isBatch, readBatch } from "../../src/contracts/batch.ts";
import { MAX_FRAME_BYTES, openFrame } from "../../src/contracts/frames.ts";
import type { LinkHandler, PeerPort } from "../../src/contracts/host.ts";
import { Splitter } from "../../src/protocol/splitter.ts";
import { hex } from "../../src/protocol/zxid.ts";
import { readMessage } from "../../src/zab/messages.ts";
import type { World } from "./world.ts";

const PREAMBLE_BYTES = 8;
const ROUTINE = ["heartbeat", "pong", "hello"];

/** Any value on one short line. */
export function brief(value: unknown): string {
  const text = JSON.stringify(value, (_, field) => {
    if (typeof field === "bigint") return hex(field);
    return field?.type === "Buffer" ? `${field.data.length} bytes` : field;
  });
  return text.replaceAll('"', "").replace(/(.)\1{20,}/g, "$1...");
}

/** While there is a trace, it gets what one server hears from another, but for what merely repeats. */
export function traceMessages(
  world: World,
  port: PeerPort,
  from: number,
  to: number,
  handler: LinkHandler,
  hasPreamble: boolean,
): LinkHandler {
  if (!world.trace) return handler;
  const input = new Splitter(MAX_FRAME_BYTES);
  let toSkip = hasPreamble ? PREAMBLE_BYTES : 0;
  let previous = "";
  return {
    data: (chunk) => {
      input.push(chunk.subarray(toSkip));
      toSkip = Math.max(0, toSkip - chunk.length);
      for (let reader = input.next(); reader; reader = input.next()) {
        const frame = openFrame(reader.bytes.subarray(reader.offset - 4, reader.end));
        const batch = isBatch(frame) ? readBatch(frame) : undefined;
        const { type, ...fields } = batch
          ? { type: "batch", after: batch.previous, last: batch.last, commit: batch.commit }
          : (readMessage(frame) ?? { type: "unknown" });
        const line = `from s${from}: ${type} ${brief(fields)}`;
        if (!ROUTINE.includes(type) && line !== previous) world.note(`s${to}`, line);
        previous = line;
      }
      handler.data(chunk);
    },
    drained: () => handler.drained(),
    closed: (reason) => {
      if (previous) world.note(`s${to}`, `${port} link to s${from} ends: ${reason}`);
      handler.closed(reason);
    },
  };
}
