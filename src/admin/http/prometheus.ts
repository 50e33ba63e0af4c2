import { VERSION } from "../../protocol/version.ts";
import { metricsOf } from "../metrics.ts";
import type { Monitor } from "../monitor.ts";
import { rounded } from "../summary.ts";

export const PROMETHEUS_TYPE = "text/plain; version=0.0.4; charset=utf-8";

export function prometheusText(monitor: Monitor): string {
  const { replica, config } = monitor;
  const lines = metricsOf(monitor).flatMap((metric) => {
    const { name, type } = metric;
    const samples =
      metric.type === "summary"
        ? [`${name}_count ${metric.count}`, `${name}_sum ${rounded(metric.sum)}`]
        : [`${name} ${metric.value}`];
    return [`# TYPE ${name} ${type}`, ...samples];
  });
  return [
    ...lines,
    "# TYPE zabra_learner_lag gauge",
    ...replica.report().learners.map(({ id, lag }) => `zabra_learner_lag{learner="${id}"} ${lag}`),
    "# TYPE zabra_info gauge",
    `zabra_info{version="${VERSION}",server_id="${config.replica.serverId}",role="${replica.role}"} 1`,
    "",
  ].join("\n");
}
