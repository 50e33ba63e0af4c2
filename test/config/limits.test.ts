import { expect, onTestFinished, test, vi } from "vitest";
import { loadConfig } from "../../src/config/config.ts";
import { describeBudget } from "../../src/config/memory.ts";
import { deriveLimits, RUNTIME_BYTES } from "../../src/contracts/limits.ts";

const MIB = 2 ** 20;
const GIB = 2 ** 30;
const BUDGETS = [320 * MIB, 512 * MIB, GIB, 4 * GIB, 16 * GIB, 1024 * GIB];
const HEAPS = [112 * MIB, 304 * MIB, 2096 * MIB, 4144 * MIB, 64 * GIB];
const MACHINES = BUDGETS.flatMap((budgetBytes) => HEAPS.map((heapBytes) => ({ budgetBytes, heapBytes })));

test("all limits together fit the budget, and those on the heap fit the heap", () => {
  for (const memory of [...MACHINES, ...MACHINES.map((machine) => ({ ...machine, isAudited: true }))]) {
    const { budgetBytes, treeHeapBytes, ...parts } = deriveLimits(memory);
    expect(Object.values(parts).reduce((sum, bytes) => sum + bytes, RUNTIME_BYTES)).toBeLessThanOrEqual(budgetBytes);
    expect(treeHeapBytes + parts.watchBytes + parts.stepHeapBytes).toBeLessThan(0.9 * (memory.heapBytes - 48 * MIB));
  }
});

test("a few of the largest requests fit, whatever the budget", () => {
  for (const maxRequestBytes of [MIB, 100 * MIB]) {
    const limits = deriveLimits({ budgetBytes: 64 * MIB, heapBytes: 64 * MIB, maxRequestBytes });
    expect(Math.min(limits.transactionBytes, limits.outputBytes)).toBe(4 * maxRequestBytes);
    expect(limits.inputBytes).toBe(2 * maxRequestBytes);
    expect(Math.min(...Object.values(limits))).toBeGreaterThan(MIB);
  }
});

test("a large machine with Node's default heap keeps the first release's limits", () => {
  const limits = deriveLimits({ budgetBytes: 15 * GIB, heapBytes: 4144 * MIB });
  expect(limits).toMatchObject({ treeBytes: 9 * GIB, outputBytes: 512 * MIB, transactionBytes: 64 * MIB });
  expect(limits.watchBytes).toBeGreaterThan(8_000_000 * 220 + 512 * MIB);
  expect(limits.treeHeapBytes).toBeGreaterThan(512 * MIB);
});

test("the budget comes from its setting and never from -Xmx, and a start says so", () => {
  const env = { JVMFLAGS: "-Xmx256m" };
  const unset = loadConfig({ env });
  expect(unset.memory).toEqual(loadConfig({}).memory);
  expect(describeBudget(unset.memory, 0)).toContain("-Xmx sets none of these: use zabra.memoryBudget");

  const { memory, replica } = loadConfig({ env, defines: [`zabra.memoryBudget=${500 * MIB}`] });
  expect(describeBudget(memory, replica.maxTreeBytes)).toContain(
    "500 MiB, from zabra.memoryBudget. The tree may take 300 MiB",
  );
  const overruled = loadConfig({ defines: [`zabra.memoryBudget=${2 ** 50}`, "zabra.maxTreeBytes=1000"] });
  expect(overruled.replica.maxTreeBytes).toBe(1000);
  expect(overruled.warnings.join()).toContain("zabra.memoryBudget is more than");
});

test("without the setting, the budget is the cgroup's limit as Node reports it", () => {
  const limit = vi.spyOn(process, "constrainedMemory").mockReturnValue(512 * MIB);
  onTestFinished(() => limit.mockRestore());
  expect(loadConfig({}).memory).toMatchObject({ budgetBytes: 512 * MIB, source: "the cgroup's limit" });
  for (const unlimited of [0, undefined, 2 ** 63]) {
    limit.mockReturnValue(unlimited);
    expect(loadConfig({}).memory.source).toBe("the machine's memory");
  }
});

test("a tree limit above the whole budget is kept, with a warning", () => {
  const load = (tree: number) =>
    loadConfig({ defines: [`zabra.memoryBudget=${500 * MIB}`, `zabra.maxTreeBytes=${tree}`] });
  expect(load(400 * MIB).warnings).toEqual([]);
  expect(load(640 * MIB).replica.maxTreeBytes).toBe(640 * MIB);
  expect(load(640 * MIB).warnings.join()).toContain("zabra.maxTreeBytes is more than the whole memory budget, 500 MiB");
});
