/** `npm run sim`. docs/testing.md describes it. */
import { availableParallelism } from "node:os";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import { Command, InvalidArgumentError, Option } from "commander";
import { hunt, PLANTED, withBug } from "./planted.ts";
import { thinPaths } from "./rare-paths.ts";
import { runSeed } from "./run.ts";

const FAILURES_SHOWN = 20;
const PROGRESS_EVERY = 1000;
const BUGS = Object.keys(PLANTED);

interface Share {
  readonly task: "seed" | "hunt";
  readonly next: Int32Array;
  readonly end: number;
}

function wholeNumber(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("It must be a whole number from 1.");
  return Number(text);
}

function replay(seed: number): boolean {
  const lines: string[] = [];
  const { failure } = runSeed(seed, (line) => lines.push(line));
  console.log(`${lines.join("\n")}\nSeed ${seed} ${failure ? `fails ${failure}` : "passes"}`);
  return !failure;
}

/** Workers take the numbers from `from` in turn, and report on each. Returning false from `report` ends the work. */
async function share(task: Share["task"], from: number, count: number, jobs: number, report): Promise<void> {
  const workerData: Share = { task, next: new Int32Array(new SharedArrayBuffer(4)).fill(from), end: from + count };
  const options = { workerData, resourceLimits: { maxYoungGenerationSizeMb: 96 } };
  const hear = (result) => report(result) === false && Atomics.store(workerData.next, 0, workerData.end);
  const work = () =>
    new Promise((resolve, reject) => {
      new Worker(new URL(import.meta.url), options).on("message", hear).on("error", reject).on("exit", resolve);
    });
  await Promise.all(Array.from({ length: jobs }, work));
}

async function huntPlanted(jobs: number): Promise<boolean> {
  let caught = 0;
  await share("hunt", 1, BUGS.length, jobs, ({ number, seed, failure }) => {
    const how = failure ? `Caught by seed ${seed} ${failure.split("\n")[0].slice(0, 200)}` : "NOT CAUGHT";
    console.log(`${number}. ${BUGS[number - 1]}\n   ${how}`);
    if (failure) caught++;
  });
  console.log(`${caught} of ${BUGS.length} planted bugs were caught`);
  return caught === BUGS.length;
}

function plantedBug(text: string): string {
  const name = BUGS[wholeNumber(text) - 1];
  if (!name) throw new InvalidArgumentError(`There are ${BUGS.length}.`);
  return name;
}

async function runMany(from: number, seeds: number, jobs: number): Promise<boolean> {
  const paths = new Map<string, { seeds: number; times: number }>();
  let [finished, failed] = [0, 0];
  await share("seed", from, seeds, jobs, ({ number: seed, counts, failure }) => {
    for (const [path, times] of counts) {
      const total = paths.get(path) ?? { seeds: 0, times: 0 };
      paths.set(path, { seeds: total.seeds + 1, times: total.times + times });
    }
    if (failure) console.log(`Seed ${seed} fails ${failure}\n  Replay it: npm run sim -- --seed ${seed}`);
    if (failure) failed++;
    if (++finished % PROGRESS_EVERY === 0) console.log(`${finished} seeds, ${failed} failed`);
    return failed < FAILURES_SHOWN;
  });
  console.table(Object.fromEntries([...paths].sort()));
  const { user, system } = process.cpuUsage();
  const cost = ((user + system) / 1000 / finished).toFixed(0);
  console.log(`${finished - failed} of ${finished} seeds passed, from seed ${from}, at ${cost} ms of CPU each`);
  const thin = thinPaths((path) => paths.get(path)?.seeds ?? 0, finished);
  for (const complaint of thin) console.log(complaint);
  return failed === 0 && thin.length === 0;
}

if (isMainThread) {
  const options = new Command("npm run sim --")
    .option("--seeds <count>", "how many seeds to run", wholeNumber, 20_000)
    .option("--from <seed>", "the first of them", wholeNumber, 1)
    .option("--jobs <count>", "how many run at once", wholeNumber, availableParallelism())
    .option("--seed <seed>", "replay one seed, and print its trace", wholeNumber)
    .option("--planted", "show that each planted bug is caught")
    .addOption(new Option("--bug <number>", "replay with this planted bug").argParser(plantedBug).implies({ seed: 1 }))
    .parse()
    .opts();
  let passed: boolean;
  if (options.planted) passed = await huntPlanted(options.jobs);
  else if (options.bug) passed = withBug(options.bug, () => replay(options.seed));
  else if (options.seed) passed = replay(options.seed);
  else passed = await runMany(options.from, options.seeds, options.jobs);
  process.exitCode = passed ? 0 : 1;
} else {
  const { task, next, end }: Share = workerData;
  for (let number = Atomics.add(next, 0, 1); number < end; number = Atomics.add(next, 0, 1)) {
    parentPort?.postMessage({ number, ...(task === "seed" ? runSeed(number) : hunt(BUGS[number - 1])) });
  }
}
