/**
 * Loads that could depose a leader or exhaust its memory, on three servers of Zabra and of Apache ZooKeeper. It prints a
 * Markdown table, and exits with 1 if Zabra failed a case. docs/performance.md has the method.
 *
 *     npm run bench:storms -- [LOAD ...] [--only zabra|zookeeper] [--scale 1,10] [--cap off,on] [--limit SECONDS]
 *                             [--release COMMIT] [--logs]
 */
import { freemem } from "node:os";
import { parseArgs } from "node:util";
import { buildRelease } from "../test/support/release.ts";
import { KINDS } from "./contenders.ts";
import { LOADS, type LoadName } from "./storms/loads.ts";
import { CAP_MIB, type Report, runStorm, type Terms } from "./storms/run.ts";
import type { Load } from "./storms/storm.ts";

const SECONDS_AT_SIZE_ONE = 60;
const COLUMNS = ["Load", "Size", "Cap", "Server", "Elections", "Exits", "Longest turn, ms", "Polite p99, ms"];
COLUMNS.push("Peak, MiB", "Took, s", "Outcome");

const { values: flags, positionals } = parseArgs({
  options: {
    only: { type: "string", default: KINDS.join() },
    scale: { type: "string", default: "1,10" },
    cap: { type: "string", default: "off,on" },
    limit: { type: "string" },
    release: { type: "string" },
    logs: { type: "boolean" },
  },
  allowPositionals: true,
});

function refuse(message: string): never {
  console.error(message);
  process.exit(2);
}

function choose<Choice extends string>(given: string[], choices: Choice[]): Choice[] {
  const unknown = given.find((one) => !choices.includes(one as Choice));
  if (unknown !== undefined) refuse(`There is no "${unknown}". Choose from ${choices.join(", ")}.`);
  return given.length > 0 ? (given as Choice[]) : choices;
}

function positive(text: string): number {
  return Number(text) > 0 ? Number(text) : refuse(`"${text}" is not a number above 0.`);
}

const printRow = (cells: unknown[]): void => console.log(`| ${cells.join(" | ")} |`);
const rounded = (value: number | undefined) => (value === undefined ? "-" : Math.round(value));

/** Beside elections and exits, these fail a case. */
function faultsOf({ failure, polite, peakMiB }: Report, { capped }: Terms): string[] {
  const unserved = polite && !failure ? polite.unanswered + polite.refused : 0;
  return [
    failure?.split("\n")[0] ?? "",
    capped && peakMiB > CAP_MIB ? "over the cap" : "",
    unserved > 0 ? `${unserved} polite requests not served` : "",
  ].filter(Boolean);
}

async function runCase(name: LoadName, terms: Terms): Promise<void> {
  const { kind, scale, capped } = terms;
  const title = [name, `${scale}x`, capped ? `${CAP_MIB} MiB` : "none", kind];
  if (!capped && 3 * LOADS[name].needsMiB[kind] * scale > freemem() / 2 ** 20) {
    printRow([...title, ...Array(6).fill("-"), "not run: this machine has too little memory"]);
    return;
  }
  const began = performance.now();
  const report = await runStorm(LOADS[name], terms);
  const { elections, handovers, exits } = report;
  const faults = faultsOf(report, terms);
  const counts = Object.entries({ ...report.counts, handovers }).filter(([, count]) => count > 0);
  const outcome = [...faults.map((fault) => `**${fault}**`), ...counts.map((count) => count.join(" "))];
  const figures = [report.longestTurnMs, report.polite?.p99Ms, report.peakMiB, (performance.now() - began) / 1000];
  printRow([...title, elections, exits, ...figures.map(rounded), outcome.join(", ")]);
  if (flags.logs) console.error(report.logs);
  if (kind === "zabra" && elections + exits + faults.length > 0) process.exitCode = 1;
}

const names = choose(positionals, Object.keys(LOADS) as LoadName[]);
const kinds = choose(flags.only.split(","), KINDS);
const caps = choose(flags.cap.split(","), ["off", "on"]);
const scales = flags.scale.split(",").map(positive);
const limit = flags.limit === undefined ? undefined : positive(flags.limit);
const main = flags.release && (await buildRelease(flags.release)).main;

printRow(COLUMNS);
printRow(COLUMNS.map(() => "---"));
for (const scale of scales) {
  for (const cap of caps) {
    for (const name of names) {
      const limitSeconds = limit ?? ((LOADS[name] as Load).seconds ?? SECONDS_AT_SIZE_ONE) * Math.max(1, scale);
      for (const kind of kinds) await runCase(name, { kind, scale, capped: cap === "on", limitSeconds, main });
    }
  }
}
