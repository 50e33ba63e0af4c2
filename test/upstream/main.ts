/** Fails on each of ZooKeeper's own tests that ZooKeeper passes as an external server and Zabra does not. */
import { parseArgs } from "node:util";
import { DELIBERATE } from "./differences.ts";
import { clientFacingClasses, type Lane, type Outcome, runClass } from "./junit.ts";

const QUICK = ["FourLetterWordsTest", "SaslAuthRequiredFailNoSASLTest", "ChrootTest", "StatTest", "ACLRootTest"];

const { values: flags, positionals: named } = parseArgs({
  allowPositionals: true,
  options: {
    quick: { type: "boolean" },
    control: { type: "boolean" },
    verbose: { type: "boolean" },
    jobs: { type: "string", default: "2" },
  },
});

const shortName = (className: string) => className.slice(className.lastIndexOf(".") + 1);
const totals = { passed: 0, deliberate: 0, failedOnBoth: 0 };
const faults: string[] = [];

function chooseClasses(): string[] {
  const all = clientFacingClasses();
  const wanted = flags.quick ? QUICK : named;
  const unknown = wanted.find((name) => !all.some((className) => shortName(className) === name));
  if (unknown) throw new Error(`${unknown} is none of the classes that can run: ${all.map(shortName).join(" ")}`);
  return wanted.length > 0 ? all.filter((className) => wanted.includes(shortName(className))) : all;
}

/** The control's verdict matters only where Zabra fails, so by default it runs no more than that. */
async function runControl(lane: Lane, className: string, ours: Outcome[]): Promise<Outcome[]> {
  const failed = ours.filter(({ failure }) => failure).map(({ method }) => method);
  if (flags.control || failed.includes("")) return runClass("zookeeper", lane, className);
  return failed.length > 0 ? runClass("zookeeper", lane, className, failed) : [];
}

async function compare(lane: Lane, className: string): Promise<void> {
  const ours = await runClass("zabra", lane, className);
  const theirs = await runControl(lane, className, ours);
  const failures = (outcomes: Outcome[]) => new Map(outcomes.map((test) => [test.method + test.variant, test.failure]));
  const [onZabra, onControl] = [failures(ours), failures(theirs)];
  for (const test of new Set([...onZabra.keys(), ...onControl.keys()])) {
    const name = `${shortName(className)}.${test}`;
    const reason = DELIBERATE[name.replace(/\[.*/, "")];
    const failure = onZabra.get(test) ?? "It did not run.";
    if (!failure) {
      totals.passed++;
      if (reason) faults.push(`${name} passes. Take it out of differences.ts.`);
      if (flags.verbose && onControl.get(test))
        console.log(`  ${name} fails on ZooKeeper alone: ${onControl.get(test)}`);
    } else if (onControl.get(test) && !flags.quick) {
      totals.failedOnBoth++;
      if (flags.verbose) console.log(`  ${name} fails on both: ${failure} | ${onControl.get(test)}`);
    } else if (reason) {
      totals.deliberate++;
      console.log(`  ${name} differs on purpose: ${reason}`);
    } else faults.push(`${name}: ${failure}`);
  }
  const passes = (outcomes: Outcome[]) => `${outcomes.filter(({ failure }) => !failure).length} of ${outcomes.length}`;
  const control = theirs.length > 0 ? `, ZooKeeper ${passes(theirs)}` : "";
  console.log(`${shortName(className)}: Zabra passes ${passes(ours)}${control}`);
}

const count = Number(flags.jobs);
if (!Number.isInteger(count) || count < 1) throw new Error(`--jobs takes a whole number above 0, not ${flags.jobs}.`);
const waiting = chooseClasses().values();
await Promise.all(
  Array.from({ length: count }, async (_, index) => {
    for (const className of waiting)
      await compare({ index, count }, className).catch((error) => faults.push(`${error}`));
  }),
);
if (totals.passed === 0) faults.push("No test passed.");
for (const fault of faults) console.error(`FAILED ${fault}`);
console.log(
  `${totals.passed} passed, ${faults.length} failed, ${totals.deliberate} differ on purpose, ` +
    `and ${totals.failedOnBoth} fail on ZooKeeper too.`,
);
process.exitCode = faults.length > 0 ? 1 : 0;
