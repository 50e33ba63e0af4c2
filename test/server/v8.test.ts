import { setFlagsFromString } from "node:v8";
import { afterEach, expect, test, vi } from "vitest";
import { holdCompilerBack, tuneV8For } from "../../src/host/v8.ts";

vi.mock("node:v8", () => ({ setFlagsFromString: vi.fn() }));
afterEach(() => {
  vi.clearAllMocks();
  vi.useRealTimers();
  vi.unstubAllGlobals();
});

test("the compiler is let go a moment after the last long step, each time", () => {
  vi.useFakeTimers();
  vi.stubGlobal("process", { ...process, versions: { node: "20.20.0" } });
  const timers = vi.spyOn(globalThis, "setTimeout");
  const ticksAfter = (ms: number) => {
    vi.advanceTimersByTime(ms);
    return vi.mocked(setFlagsFromString).mock.lastCall?.[0].split("=")[1];
  };
  for (let round = 0; round < 2; round++) {
    holdCompilerBack();
    expect(ticksAfter(200)).toBe("100");
    holdCompilerBack();
    expect([ticksAfter(200), ticksAfter(200)]).toEqual(["100", "3"]);
  }
  expect(timers.mock.results.map(({ value }) => value.hasRef())).toEqual([false]);
});

test.each([
  [0.5, []],
  [1, ["100"]],
  [1.9, ["100"]],
  [2, ["200"]],
  [64, ["200"]],
])("with a budget of %s GiB, the heap's growth is set to %j percent", (gib, percents) => {
  vi.stubGlobal("process", { ...process, versions: { node: "20.20.0" } });
  tuneV8For(gib * 2 ** 30);
  const flags = vi.mocked(setFlagsFromString).mock.calls.map(([flag]) => flag.split("="));
  expect(flags.filter(([name]) => name === "--heap-growing-percent").map(([, value]) => value)).toEqual(percents);
});
