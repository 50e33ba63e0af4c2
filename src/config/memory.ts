/** Where the memory budget comes from. contracts/limits.ts divides it. */
import { totalmem } from "node:os";
import { getHeapStatistics } from "node:v8";
import { integerIn } from "./kinds.ts";
import type { Settings } from "./settings.ts";

const MIB = 2 ** 20;
const KEY = "zabra.memoryBudget";

export interface MemoryBudget {
  readonly budgetBytes: number;
  readonly source: typeof KEY | "the cgroup's limit" | "the machine's memory";
  readonly heapBytes: number;
}

export function readMemoryBudget(settings: Settings): MemoryBudget {
  const given = settings.get(KEY, integerIn(64 * MIB, Number.MAX_SAFE_INTEGER)());
  const available = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  const holder = available < totalmem() ? "the cgroup's limit" : "the machine's memory";
  if (given !== undefined && given > available) settings.warn(KEY, `is more than ${holder}, ${inMib(available)}`);
  const heapBytes = getHeapStatistics().heap_size_limit;
  return { budgetBytes: given ?? available, source: given === undefined ? holder : KEY, heapBytes };
}

/** What a server says at its start. Set-ups that come from ZooKeeper have an -Xmx, in one of many places. */
export function describeBudget({ budgetBytes, source, heapBytes }: MemoryBudget, maxTreeBytes: number): string {
  return (
    `The memory budget is ${inMib(budgetBytes)}, from ${source}. The tree may take ${inMib(maxTreeBytes)}, and Node's heap ` +
    `${inMib(heapBytes)}. Java's -Xmx sets none of these${source === KEY ? "" : `: use ${KEY}`}`
  );
}

export function inMib(bytes: number): string {
  return `${Math.round(bytes / MIB)} MiB`;
}
