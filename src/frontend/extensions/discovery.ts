import { Code } from "../../protocol/codes.ts";
import { DISCOVERY_PATH, Extension } from "../../protocol/extensions.ts";
import { STAT_BYTES } from "../../protocol/records.ts";
import type { Call } from "../call.ts";

/** Answers a getData that found no node. */
export function discoverExtensions(call: Call, watch: boolean): number {
  if (call.path !== DISCOVERY_PATH) return Code.NoNode;
  if (watch) call.connection.askForStopWarning();
  const names = Object.values(Extension).filter(
    (name) => name !== Extension.quorumSync || !call.serving.hasWeakBarriers,
  );
  call.reply().string(names.join("\n")).raw(new Uint8Array(STAT_BYTES));
  return Code.Ok;
}
