import { expect, test } from "vitest";
import { thinPaths } from "./rare-paths.ts";
import { runSeed } from "./run.ts";

test.each(Array.from({ length: 30 }, (_, index) => index + 1))("seed %i passes", (seed) => {
  expect(runSeed(seed).failure, `Replay it: npm run sim -- --seed ${seed}`).toBeUndefined();
});

test("a long run fails when a rare path is hardly reached", () => {
  const seedsReaching = (path: string) => (path === "SessionMoved" ? 4 : 400);
  expect(thinPaths(seedsReaching, 400)).toEqual([expect.stringContaining('4 of 400 seeds reached "SessionMoved"')]);
  expect(thinPaths(() => 0, 30)).toEqual([]);
});

test("a seed takes the same course each time, traced or not", () => {
  const traces: string[][] = [[], []];
  const [traced] = traces.map((lines) => runSeed(7, (line) => lines.push(line)));
  expect(traces[0].length).toBeGreaterThan(100);
  expect(traces[1]).toEqual(traces[0]);
  expect(runSeed(7).counts).toEqual(traced.counts);
});
