import { Code } from "../../protocol/codes.ts";
import { DISCOVERY_PATH, Extension } from "../../protocol/extensions.ts";
import { KEEPER_ANNOUNCEMENTS } from "../../protocol/keeper.ts";
import { STAT_BYTES } from "../../protocol/records.ts";
import type { Call } from "../call.ts";

export interface DiscoverySettings {
  /** ClickHouse is told that it may send Keeper's operations. */
  readonly announceKeeper?: boolean;
}

/** A standby cannot offer these, since they are the leader's work. */
const NEED_OWN_LEADER: readonly string[] = [Extension.quorumSync, Extension.keeperWrites, Extension.deleteRecursive];

/** Answers a getData that found no node. */
export function discoverExtensions(call: Call, watch: boolean, { announceKeeper }: DiscoverySettings): number {
  const { connection, path } = call;
  const followsZooKeeper = call.serving.hasWeakBarriers;
  if (path === DISCOVERY_PATH) {
    if (watch) connection.askForStopWarning();
    const names = Object.values(Extension).filter((name) => !followsZooKeeper || !NEED_OWN_LEADER.includes(name));
    return answer(call, Buffer.from(names.join("\n")));
  }
  const announcement = announceKeeper && !followsZooKeeper ? KEEPER_ANNOUNCEMENTS.get(path) : undefined;
  if (!announcement) return Code.NoNode;
  connection.takeForKeeperClient();
  return answer(call, announcement);
}

function answer(call: Call, value: Uint8Array): number {
  call.reply().buffer(value).raw(new Uint8Array(STAT_BYTES));
  return Code.Ok;
}
