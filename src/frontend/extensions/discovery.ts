import { Code } from "../../protocol/codes.ts";
import { DISCOVERY_PATH, Extension } from "../../protocol/extensions.ts";
import { STAT_BYTES } from "../../protocol/records.ts";
import type { Call } from "../call.ts";

const NAMES = Object.values(Extension).join("\n");

/** Answers a getData that found no node. */
export function discoverExtensions(call: Call, watch: boolean): number {
  if (call.path !== DISCOVERY_PATH) return Code.NoNode;
  if (watch) call.connection.askForStopWarning();
  call.reply().string(NAMES).raw(new Uint8Array(STAT_BYTES));
  return Code.Ok;
}
