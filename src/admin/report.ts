import { hex } from "../protocol/zxid.ts";
import { monitorValues, plainMetricsOf } from "./metrics.ts";
import type { Monitor } from "./monitor.ts";

/** What SIGQUIT logs. It has a few lines however large the server is, and no path or value. */
export async function stateReport(monitor: Monitor): Promise<string[]> {
  await monitor.disk.usage.refresh();
  const { replica, config } = monitor;
  const leader = replica.report().leader?.id ?? "none";
  return [
    `server ${config.replica.serverId} is ${replica.role}, at zxid ${hex(replica.report().zxid)}, leader: ${leader}`,
    ...(replica.serving ? [] : [monitor.whyNotServing]),
    ...replica
      .report()
      .learners.map(({ id, role, synced, lag }) => `server ${id}: ${role}, synced=${synced} lag=${lag}`),
    Object.entries(monitorValues(monitor, plainMetricsOf(monitor)))
      .map(([name, value]) => `${name}=${value}`)
      .join(" "),
  ];
}
