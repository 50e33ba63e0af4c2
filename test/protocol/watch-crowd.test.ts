import { expect, test, vi } from "vitest";
import { WatchCrowd } from "../../src/frontend/watch-crowd.ts";

const watchers = Array.from({ length: 2000 }, (_, number) => ({ number }));

test("a crowd finds, lists and forgets each watcher, early or late", () => {
  const crowd = new WatchCrowd();
  for (const watcher of watchers) crowd.add(watcher, `watch ${watcher.number}`);
  const leavers = watchers.filter(({ number }) => number % 3 === 0);
  for (const watcher of leavers) crowd.delete(watcher);
  expect(leavers.filter((watcher) => crowd.get(watcher))).toEqual([]);
  const returners = leavers.slice(-100);
  for (const watcher of returners) crowd.add(watcher, `watch ${watcher.number}`);

  const expected = watchers.filter((watcher) => watcher.number % 3 !== 0 || returners.includes(watcher));
  expect([...crowd.watchers].sort((a, b) => a.number - b.number)).toEqual(expected);
  expect(expected.map((watcher) => crowd.get(watcher))).toEqual(expected.map(({ number }) => `watch ${number}`));
  expect(crowd.size).toBe(expected.length);
});

test("no Map holds more than a small part of a herd", () => {
  const crowd = new WatchCrowd();
  const set = vi.spyOn(Map.prototype, "set");
  for (const watcher of watchers) crowd.add(watcher, "watch");
  const sizes = set.mock.contexts.map(({ size }) => size);
  set.mockRestore();
  expect(Math.max(...sizes)).toBe(121);
});
