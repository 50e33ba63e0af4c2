// Imports run one way, and the core does no I/O. docs/architecture.md gives the reasons.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";

const core = ["tree", "zab", "storage", "replica"];
const belowServer = [...core, "auth", "config", "admin", "migrate"];
const mayImport = {
  protocol: [],
  tree: [],
  zab: [],
  storage: [],
  auth: [],
  config: [],
  client: ["auth"],
  replica: ["tree", "zab", "storage", "auth"],
  recipes: ["client"],
  callbacks: ["client"],
  migrate: ["tree", "storage"],
  admin: ["replica", "config", "auth", "tree", "storage"],
  console: ["client", "recipes"],
  server: belowServer,
  testing: ["server", "client"],
  cli: [...belowServer, "client", "recipes", "console", "server", "testing"],
};
const pureModules = ["node:assert", "node:assert/strict", "node:zlib", "node:crypto", "node:buffer"];

function faultOf(file, target) {
  const [folder] = file.split(sep);
  if (!(folder in mayImport)) return "lies on no floor";
  if (!target.startsWith(".")) {
    const isPure = folder === "protocol" || core.includes(folder);
    return isPure && !pureModules.includes(target) ? `imports ${target}, but the core does no I/O` : undefined;
  }
  const [other] = join(dirname(file), target).split(sep);
  return [folder, "protocol", ...mayImport[folder]].includes(other) ? undefined : `may not import from ${other}/`;
}

for (const file of readdirSync("src", { recursive: true }).filter((name) => /\.tsx?$/.test(name))) {
  const source = readFileSync(join("src", file), "utf8");
  for (const [, target] of source.matchAll(/(?:^(?:import|export|\}).* from |^import |\bimport\()"([^"]+)"/gm)) {
    const fault = faultOf(file, target);
    if (!fault) continue;
    console.error(`src/${file} ${fault}`);
    process.exitCode = 1;
  }
}
