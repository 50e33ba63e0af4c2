import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, it } from "vitest";

const NEWEST_LTS = 26;
const TESTS = "test/security/peers test/security/server test/security/files test/compat/security/certificates";

// TLS is where releases of Node differ the most.
it("the TLS tests pass on the newest LTS of Node", { timeout: 600_000 }, async () => {
  const script = `node --version && node node_modules/vitest/vitest.mjs run ${TESTS} >&2`;
  const { stdout } = await promisify(execFile)("npx", ["--yes", `--package=node@${NEWEST_LTS}`, "--call", script]);
  expect(stdout).toMatch(`v${NEWEST_LTS}.`);
});
