// Runs after tsc. It replaces the compiled src/cli/server-core.ts with a bundle. What is imported on demand stays so.
import { rmSync } from "node:fs";
import { build } from "esbuild";

/** To import a CommonJS package, Node 20 scans its text. For one of this size, that costs 10 MiB which it keeps. */
const requireIpaddr = {
  name: "require-ipaddr",
  setup(builder) {
    builder.onResolve({ filter: /^ipaddr\.js$/ }, ({ path }) => ({ path, namespace: "required" }));
    builder.onLoad({ filter: /./, namespace: "required" }, ({ path }) => ({
      contents: `import { createRequire } from "node:module"; export default createRequire(import.meta.url)("${path}");`,
    }));
  },
};

rmSync("dist/cli/server-core", { recursive: true, force: true });
await build({
  entryPoints: ["dist/cli/server-core.js"],
  outdir: "dist/cli",
  chunkNames: "server-core/[name]-[hash]",
  allowOverwrite: true,
  bundle: true,
  splitting: true,
  packages: "external",
  plugins: [requireIpaddr],
  format: "esm",
  platform: "node",
  target: "node20",
  logLevel: "warning",
});
