import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { VERSION } from "../../src/protocol/version.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { CHECKOUT, INSTALL, NEWEST_LTS, run } from "./project.ts";

const PROGRAMS = ["uses-everything.mts", "requires-everything.cts"];

/** Installs Zabra in a new project, and compiles the programs against its types. */
async function projectWith(source: string): Promise<string> {
  const project = tempFolder({ "package.json": "{}" });
  await run(project, "npm", ...INSTALL, source, "@types/node@20");
  expect(readFileSync(join(project, "package-lock.json"), "utf8")).not.toContain("hasInstallScript");
  expect(await run(project, "node_modules/.bin/zabra", "--version")).toBe(`${VERSION}\n`);
  for (const name of PROGRAMS) cpSync(new URL(name, import.meta.url), join(project, name));
  const flags = ["--strict", "--module", "nodenext", "--target", "es2022", "--types", "node"];
  await run(project, join(CHECKOUT, "node_modules/.bin/tsc"), ...flags, ...PROGRAMS);
  return project;
}

async function runPrograms(project: string, node: string): Promise<void> {
  for (const name of PROGRAMS) await run(project, node, name.replace(/ts$/, "js"));
}

test("the packed package works on this Node and on the newest LTS", async () => {
  const folder = tempFolder({ "package.json": "{}" });
  await run(CHECKOUT, "npm", "pack", "--pack-destination", folder);
  const project = await projectWith(join(folder, `zabra-${VERSION}.tgz`));
  await runPrograms(project, process.execPath);

  await run(folder, "npm", ...INSTALL, NEWEST_LTS);
  const newest = join(folder, "node_modules/.bin/node");
  expect(await run(folder, newest, "-p", "'node@' + parseInt(process.versions.node)")).toBe(`${NEWEST_LTS}\n`);
  await runPrograms(project, newest);
});

test("the last commit works when installed from its git URL", async () => {
  await runPrograms(await projectWith(`git+${pathToFileURL(CHECKOUT)}`), process.execPath);
});
