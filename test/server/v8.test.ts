import { setFlagsFromString } from "node:v8";
import { afterEach, expect, test, vi } from "vitest";
import { holdCompilerBack } from "../../src/host/v8.ts";

vi.mock("node:v8", () => ({ setFlagsFromString: vi.fn() }));
afterEach(() => {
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
    expect(ticksAfter(200)).toBe("25");
    holdCompilerBack();
    expect([ticksAfter(200), ticksAfter(200)]).toEqual(["25", "3"]);
  }
  expect(timers.mock.results.map(({ value }) => value.hasRef())).toEqual([false]);
});
