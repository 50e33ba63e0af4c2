/** The loads of `npm run bench:storms`, scaled down. `RELEASE=82c69f2` runs them on the first release, which fails most. */
import { expect, test } from "vitest";
import { LOADS, type LoadName } from "../../../bench/storms/loads.ts";
import { runStorm, type Terms } from "../../../bench/storms/run.ts";
import { buildRelease } from "../../support/release.ts";
import { TURN_LIMIT_MS } from "./siege.ts";

const main = process.env.RELEASE && (await buildRelease(process.env.RELEASE)).main;

async function weather(name: LoadName, terms: Pick<Terms, "scale"> & Partial<Terms>) {
  const { logs, ...report } = await runStorm(LOADS[name], {
    kind: "zabra",
    capped: false,
    limitSeconds: 120,
    main,
    ...terms,
  });
  const story = `${JSON.stringify(report)}\n${logs}\n`;
  expect(report.failure, story).toBeUndefined();
  expect(report, story).toMatchObject({ elections: 0, exits: 0, polite: { unanswered: 0, refused: 0 } });
  expect(report.longestTurnMs, story).toBeLessThan(TURN_LIMIT_MS);
  return report;
}

test.each([
  { name: "expire-50", scale: 0.4, counts: { expired: 200_000 } },
  { name: "expire-500", scale: 0.4, counts: { expired: 200_000 } },
  { name: "long-paths", scale: 0.4, counts: { expired: 800 } },
  { name: "restore-watches", scale: 0.5, counts: { served: 150 } },
  { name: "list-children", scale: 0.4, counts: { served: 320 } },
  { name: "pipelined-writes", scale: 0.5, counts: { served: 300 } },
  { name: "fan-out", scale: 0.5, counts: { served: 250 } },
] as const)("$name is served in full, in short turns", async ({ name, scale, counts }) => {
  expect((await weather(name, { scale })).counts).toMatchObject(counts);
});

test("slow-disk: writes do not wait for the leader's fsync", async () => {
  const { counts } = await weather("slow-disk", { scale: 0.5 });
  // If each waited for one, there could be no more writes than fsyncs.
  expect(counts?.written).toBeGreaterThan(2 * Number(counts?.slowed));
});

test.each([
  { name: "expire-small-heap", scale: 0.25, count: "expired" },
  { name: "flood-watches", scale: 0.25, count: "watches" },
] as const)("$name does not exhaust the heap", async ({ name, scale, count }) => {
  expect((await weather(name, { scale, heapMiB: 64 })).counts?.[count]).toBeGreaterThan(10_000);
});

test.each([
  { name: "large-acl", scale: 0.25, limitMiB: 200, counts: { served: 10 } },
  { name: "large-acl-singly", scale: 0.25, limitMiB: 400, counts: { served: 640 } },
  { name: "fragment", scale: 0.5, limitMiB: 200, counts: { refused: 0 } },
] as const)("$name takes less than $limitMiB MiB", async ({ name, scale, limitMiB, counts }) => {
  const report = await weather(name, { scale });
  expect(report.peakMiB).toBeLessThan(limitMiB);
  expect(report.counts).toMatchObject(counts);
});

test("large-writes: a herd's requests are not all read at once", async () => {
  const report = await weather("large-writes", { scale: 0.7, capped: true });
  expect(report.peakMiB).toBeLessThan(300);
  expect(report.counts).toMatchObject({ served: 420 });
});

test("snapshot: a follower that has room for one tree does not hold two", async () => {
  const report = await weather("snapshot", { scale: 0.34, capped: true, capMiB: 190 });
  expect(report.peakMiB).toBeLessThan(250);
  expect(report.counts).toMatchObject({ treeMiB: 101 });
});
