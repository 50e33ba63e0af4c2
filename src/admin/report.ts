import { hex } from "../protocol/zxid.ts";
import { leaderOf, learnersOf } from "../replica/inspection.ts";
import { monitorValues } from "./figures.ts";
import type { Monitor } from "./monitor.ts";

/** What SIGQUIT logs. It has a few lines however large the server is, and no path or value. */
export function stateReport(monitor: Monitor): string[] {
  const { replica, config } = monitor;
  const leader = leaderOf(replica)?.id ?? "none";
  return [
    `server ${config.replica.serverId} is ${replica.role}, at zxid ${hex(replica.services.database.zxid)}, leader: ${leader}`,
    ...(replica.serving ? [] : [monitor.whyNotServing]),
    ...learnersOf(replica).map(({ id, role, synced, lag }) => `server ${id}: ${role}, synced=${synced} lag=${lag}`),
    Object.entries(monitorValues(monitor))
      .map(([name, value]) => `${name}=${value}`)
      .join(" "),
  ];
}
