import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export const NEWEST_LTS = "node@26";
export const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));
export const INSTALL = ["install", "--no-audit", "--no-fund", "--prefer-offline"];

/** Any attempt to compile fails, and no tool looks for a newer version of itself or reports a crash. */
const ENV = { CC: "false", CXX: "false", MAKE: "false", DENO_NO_UPDATE_CHECK: "1", DO_NOT_TRACK: "1" };

/** Gives the program's output, and rejects with it unless the program succeeds. */
export async function run(cwd: string, program: string, ...args: string[]): Promise<string> {
  const options = { cwd, env: { ...process.env, ...ENV }, timeout: 280_000 };
  const { stdout } = await promisify(execFile)(program, args, options).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}
