import { expect, test } from "vitest";
import { Program } from "../support/program.ts";

test("the example job scheduler passes its own tests", async () => {
  const file = "examples/job-scheduler/scheduler.test.js";
  await using tests = new Program([process.execPath, "--test", "--test-reporter=tap", file]);
  expect(await tests.finish(), tests.output).toBe(0);
  expect(tests.output).toMatch(/^# pass 7$/m);
});
