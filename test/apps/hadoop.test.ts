import { expect, test } from "vitest";
import { mavenClasspath } from "../support/maven.ts";
import { until } from "../support/until.ts";
import { startEnsemble, throughFaults } from "./harness.ts";
import { Jvm, PATIENCE, startAll } from "./jvm.ts";

const classPath = mavenClasspath("org.apache.hadoop:hadoop-common:3.4.2");

/** What the elector has told a candidate. "neutral" only means that it is between two servers. */
const told = (candidate: Jvm) => [...candidate.output.matchAll(/^told: (.*)\n/gm)].map(([, event]) => event);
const roles = (candidate: Jvm) => new Set(told(candidate).filter((event) => event !== "neutral"));
const becomes = (candidate: Jvm, role: string) => until(() => told(candidate).at(-1) === role, PATIENCE);

test("Hadoop's elector keeps its active node through the faults, and fences one that freezes", async () => {
  await using ensemble = await startEnsemble();
  await using candidates = await startAll(
    ["first", "second"],
    (name) => new Jvm(name, { classPath, main: ["Elector.java", ensemble.hosts, name] }),
  );
  const [first, second] = candidates;
  await first.call("join");
  await becomes(first, "active");
  await second.call("join");
  await becomes(second, "standby");

  await throughFaults(ensemble, async () => {
    for (const candidate of candidates) {
      const active = await until(async () => (await candidate.call("active")).replace("unknown", ""), PATIENCE);
      expect(active).toBe("first");
    }
  });
  await becomes(first, "active");
  await becomes(second, "standby");
  expect(candidates.map(roles)).toEqual([new Set(["active"]), new Set(["standby"])]);

  first.signal("SIGSTOP");
  await becomes(second, "active");
  expect(told(second).slice(-2)).toEqual(["fence first", "active"]);
  const beforeWaking = told(first).length;
  first.signal("SIGCONT");
  await becomes(first, "standby");
  expect(told(first).slice(beforeWaking)).not.toContain("active");

  // One that leaves in good order takes its trace with it, and so is not fenced.
  await second.call("quit");
  await becomes(first, "active");
  expect(roles(first)).toEqual(new Set(["active", "standby"]));
  expect(await first.call("active")).toBe("first");
});
