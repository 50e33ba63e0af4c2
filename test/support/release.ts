/** Builds a release from the repository's history, so that tests can run it beside the checkout. */
import { execFile } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";

export const FIRST_RELEASE = "82c69f2";

const REPOSITORY = fileURLToPath(new URL("../..", import.meta.url));
const CACHE = join(REPOSITORY, "node_modules", ".cache", "zabra-releases");

export interface Release {
  /** The package's folder. */
  readonly root: string;
  /** The `zabra` command, as `ServerProcess.main` takes it. */
  readonly main: string;
  /** Imports one of its entry points, such as "client" or "recipes". */
  load<Module>(entry: string): Promise<Module>;
}

/** It needs git, the commit and the npm registry, except where an earlier run has left the build in the cache. */
export async function buildRelease(commit = FIRST_RELEASE): Promise<Release> {
  const root = join(CACHE, commit);
  if (!existsSync(root)) await build(commit, root);
  return {
    root,
    main: join(root, "dist", "cli", "main.js"),
    load: (entry) => import(pathToFileURL(join(root, "dist", entry, "index.js")).href),
  };
}

async function build(commit: string, root: string): Promise<void> {
  mkdirSync(CACHE, { recursive: true });
  const draft = mkdtempSync(`${root}-`);
  const run = (cwd: string, program: string, ...args: string[]) => promisify(execFile)(program, args, { cwd });
  try {
    await run(REPOSITORY, "git", "archive", "--output", join(draft, "source.tar"), commit).catch((cause) => {
      throw new Error(`Cannot read commit ${commit}. In a shallow clone, run \`git fetch --unshallow\`.`, { cause });
    });
    await run(draft, "tar", "-xf", "source.tar");
    await run(draft, "npm", "ci", "--include=dev", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund");
    await run(draft, "npm", "run", "build");
    // Another run may have finished first.
    if (!existsSync(root)) renameSync(draft, root);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}
