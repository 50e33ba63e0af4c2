import { getHeapStatistics } from "node:v8";
import { VERSION } from "../../protocol/version.ts";
import { type Metric, metricsOf } from "../metrics.ts";
import type { Monitor } from "../monitor.ts";
import { Summary } from "../summary.ts";

export const PROMETHEUS_TYPE = "text/plain; version=0.0.4; charset=utf-8";

const QUANTILES = [0.5, 0.9, 0.99];

export function prometheusText(monitor: Monitor): string {
  const { replica, config } = monitor;
  const heap = getHeapStatistics();
  const gauge = (name: string, samples: [labels: string, value: number][]): string[] => [
    `# TYPE ${name} gauge`,
    ...samples.map(([labels, value]) => `${name}{${labels}} ${value}`),
  ];
  return [
    ...metricsOf(monitor).flatMap(linesOf),
    ...gauge(
      "zabra_learner_lag",
      replica.report().learners.map(({ id, lag }) => [`learner="${id}"`, lag]),
    ),
    ...gauge("zabra_info", [[`version="${VERSION}",server_id="${config.replica.serverId}",role="${replica.role}"`, 1]]),
    // A full heap ends this process as it does a JVM, so alerts that were written for that one should fire.
    ...gauge("jvm_memory_bytes_used", [['area="heap"', heap.used_heap_size]]),
    ...gauge("jvm_memory_bytes_committed", [['area="heap"', heap.total_heap_size]]),
    ...gauge("jvm_memory_bytes_max", [['area="heap"', heap.heap_size_limit]]),
    "",
  ].join("\n");
}

/** No key needs escaping: each is a server's id or a namespace. */
function linesOf({ name, type, series }: Metric): string[] {
  const lines = [`# TYPE ${name} ${type}`];
  for (const [key, figure] of series) {
    const add = (suffix: string, value: unknown, ...more: string[]): void => {
      const labels = key ? [`key="${key}"`, ...more] : more;
      lines.push(`${name}${suffix}${labels.length > 0 ? `{${labels.join(",")}}` : ""} ${value}`);
    };
    if (!(figure instanceof Summary)) add("", figure);
    else {
      for (const quantile of QUANTILES) add("", figure.quantile(quantile), `quantile="${quantile}"`);
      add("_count", figure.count);
      add("_sum", figure.sum);
    }
  }
  return lines;
}
