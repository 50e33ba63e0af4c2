/** Fetches real peers from PyPI. */
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const CACHE = fileURLToPath(new URL("../../node_modules/.cache/zabra-python", import.meta.url));
const interpreterIn = (folder: string) => join(folder, "bin", "python");

/** The interpreter of a virtual environment that has these packages, each `name==version`, and all that they need. */
export function pythonWith(...packages: string[]): string {
  const unpinned = packages.find((requirement) => !requirement.includes("=="));
  if (unpinned) throw new Error(`Pin the version of ${unpinned}, as in ${unpinned}==1.2.3.`);
  const folder = join(CACHE, createHash("sha256").update(packages.join()).digest("hex").slice(0, 16));
  if (!existsSync(folder)) install(packages, folder);
  return interpreterIn(folder);
}

/** The folder appears whole or not at all. The move breaks the scripts in its `bin`, so run tools with `-m`. */
function install(packages: string[], folder: string): void {
  mkdirSync(CACHE, { recursive: true });
  const draft = mkdtempSync(`${folder}.`);
  const python = (...args: string[]) => execFileSync("python3", args, { stdio: "pipe" });
  try {
    // A copy of pip for each environment would take longer to install than most packages do.
    python("-m", "venv", "--without-pip", draft);
    python("-m", "pip", "--python", interpreterIn(draft), "install", "--quiet", "--no-compile", ...packages);
    renameSync(draft, folder);
  } catch (cause) {
    // Another process may have finished the same environment first.
    if (!existsSync(folder)) throw new Error(`pip could not install ${packages.join(", ")}.`, { cause });
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}
