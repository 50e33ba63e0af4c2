import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { transform } from "esbuild";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Ensemble } from "../support/ensemble.ts";

const OUTPUTS = {
  "leader-election.js": /^((\w+) leads, and everyone is told: \2\n\2 no longer leads\n){3}$/,
  "live-configuration.js": /^the rate is 10\nthe rate is 20\nthe rate is 40\n$/,
  "lock.js": /^((\w+) starts, with fencing token \d+\n\2 is done\n){3}$/,
  "service-discovery.js": /^backends: 10.0.0.1:8080, 10.0.0.2:8080\nbackends: 10.0.0.1:8080\nbackends: none\n$/,
};

let ensemble: Ensemble;
beforeAll(async () => {
  ensemble = await Ensemble.start();
});
afterAll(() => ensemble?.close());

test.each(Object.entries(OUTPUTS))("examples/%s runs, and exits by itself", async (name, output) => {
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [`examples/${name}`, ensemble.hosts]);
  expect(stdout).toMatch(output);
  expect(stderr).toBe("");
});

test("the README's example can be run twice", async () => {
  const [, source] = /```ts\n(.*?)```/s.exec(readFileSync("README.md", "utf8")) ?? [];
  const { code } = await transform(source.replace("127.0.0.1:2181", ensemble.hosts), { target: "node20" });
  for (const run of [1, 2]) {
    const { stdout, stderr } = await promisify(execFile)(process.execPath, ["--input-type=module", "--eval", code]);
    expect([stdout.split("\n")[0], stderr]).toEqual([`This is run number ${run}`, ""]);
  }
});
