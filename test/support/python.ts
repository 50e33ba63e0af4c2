/** Fetches real peers from PyPI. */
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { cachedFolder } from "./cache.ts";

const interpreterIn = (folder: string) => join(folder, "bin", "python");
const python = (...args: string[]) => execFileSync("python3", args, { stdio: "pipe" });

/**
 * The interpreter of a virtual environment that has these packages, each `name==version`, and all that they need. The
 * environment has been moved, which breaks the scripts in its `bin`, so run tools with `-m`.
 */
export function pythonWith(...packages: string[]): string {
  const unpinned = packages.find((requirement) => !requirement.includes("=="));
  if (unpinned) throw new Error(`Pin the version of ${unpinned}, as in ${unpinned}==1.2.3.`);
  const environment = cachedFolder("python", packages, (folder) => {
    // A copy of pip for each environment would take longer to install than most packages do.
    python("-m", "venv", "--without-pip", folder);
    python("-m", "pip", "--python", interpreterIn(folder), "install", "--quiet", "--no-compile", ...packages);
  });
  return interpreterIn(environment);
}
