// Builds the release archive in the folder that is named, or else in this one. It holds the Node that runs this script.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";

const node = realpathSync(process.execPath);
const nodeLicense = ["../LICENSE", "../share/doc/nodejs/LICENSE"]
  .map((path) => join(dirname(node), path))
  .find(existsSync);
const needsLibraries = Object.entries(process.config.variables).some(
  ([name, value]) => name.startsWith("node_shared") && String(value) === "true",
);
if (process.platform !== "linux" || needsLibraries || !nodeLicense) {
  console.error(
    "Run this on Linux with one of Node's official builds. A distribution's own Node needs its libraries, " +
      "which the archive would lack.",
  );
  process.exit(1);
}

const { version } = JSON.parse(readFileSync("package.json", "utf8"));
const name = `zabra-${version}-linux-${process.arch}`;
const archive = resolve(process.argv[2] ?? ".", `${name}.tar.gz`);
// The archive has no npm to add Kerberos with, so koffi comes along.
const packages = JSON.parse(execFileSync("npm", ["query", ".prod, #koffi, #koffi *"], { encoding: "utf8" }))
  .map(({ location }) => location)
  .filter(Boolean);

const staging = mkdtempSync(join(tmpdir(), "zabra-archive-"));
try {
  const add = (source, target) => cpSync(source, join(staging, name, target), { recursive: true, dereference: true });
  add("deploy/archive", ".");
  for (const path of ["LICENSE", "README.md", "docs", "deploy/prometheus", "deploy/zabra.service"]) add(path, path);
  for (const path of ["package.json", "dist", ...packages]) add(path, join("lib/zabra", path));
  add(node, "lib/node");
  add(nodeLicense, "lib/node-LICENSE");
  const ownership = ["--owner=0", "--group=0", "--mode=u+rw,go=rX"];
  execFileSync("tar", ["-czf", archive, "-C", staging, "--sort=name", ...ownership, name]);
} finally {
  rmSync(staging, { recursive: true });
}
const digest = createHash("sha512").update(readFileSync(archive)).digest("hex");
writeFileSync(`${archive}.sha512`, `${digest}  ${name}.tar.gz\n`);
console.log(archive);
