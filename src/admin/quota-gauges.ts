import type { QuotaFigures } from "../tree/quotas.ts";
import { ByNamespace } from "./namespaces.ts";

const NAMES = {
  countLimit: "quota_count_limit_per_namespace",
  countUsage: "quota_count_usage_per_namespace",
  bytesLimit: "quota_bytes_limit_per_namespace",
  bytesUsage: "quota_bytes_usage_per_namespace",
} as const;

type Figure = keyof typeof NAMES;

/** Each gauge's name, with the sum of every namespace's quotas. As in ZooKeeper, a limit of -1 is none. */
export function quotaGauges(quotas: Iterable<QuotaFigures>): [string, Map<string, number>][] {
  const sums = new ByNamespace(() => ({ countLimit: -1, countUsage: -1, bytesLimit: -1, bytesUsage: -1 }));
  const figures = Object.keys(NAMES) as Figure[];
  for (const quota of quotas) {
    const sum = sums.at(quota.path);
    for (const figure of figures) if (sum && quota[figure] >= 0) sum[figure] = Math.max(0, sum[figure]) + quota[figure];
  }
  return figures.map((figure) => [NAMES[figure], new Map([...sums.figures].map(([name, sum]) => [name, sum[figure]]))]);
}
