// Imports run one way and form no circle, and the core does no I/O. docs/architecture.md gives the reasons.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";

/** An import goes to a lower floor, or stays within its folder. */
const FLOORS = [
  ["base", "protocol"],
  ["contracts"],
  ["tree", "zab", "storage", "auth", "config"],
  ["sequencer", "state"],
  ["frontend", "apache", "host", "client"],
  ["replica", "tools"],
  ["admin", "recipes", "callbacks"],
  ["server", "console"],
  ["testing"],
  ["cli"],
];
const CORE = ["base", "protocol", "contracts", "tree", "zab", "storage", "sequencer", "state", "frontend", "replica"];
const PURE_MODULES = ["node:assert", "node:assert/strict", "node:zlib", "node:crypto", "node:buffer"];
/** These run in users' programs, which must not load a server. */
const CLIENT_SIDE = ["client", "recipes", "callbacks", "console"];
const FOR_CLIENTS = ["base", "protocol", "contracts", "auth", ...CLIENT_SIDE];

const root = process.argv[2] ?? "src";
const folderOf = (file) => file.split(sep)[0];
const floorOf = (file) => FLOORS.findIndex((folders) => folders.includes(folderOf(file)));
const faults = [];

/** Type-only and dynamic imports count too. */
function importsOf(file) {
  const source = readFileSync(join(root, file), "utf8");
  return [...source.matchAll(/(?:^(?:import|export|\}).* from |^import |\bimport\()"([^"]+)"/gm)].map(
    ([, name]) => name,
  );
}

function check(file, name) {
  const folder = folderOf(file);
  if (!name.startsWith(".")) {
    if (CORE.includes(folder) && !PURE_MODULES.includes(name))
      faults.push(`${file} imports ${name}, but the core does no I/O`);
    return [];
  }
  const target = join(dirname(file), name);
  const isBelow = folderOf(target) === folder || (floorOf(target) >= 0 && floorOf(target) < floorOf(file));
  const isServerSide = CLIENT_SIDE.includes(folder) && !FOR_CLIENTS.includes(folderOf(target));
  if (!isBelow || isServerSide) faults.push(`${file} may not import from ${folderOf(target)}/`);
  return [target];
}

const files = readdirSync(root, { recursive: true }).filter((name) => /\.[cm]?tsx?$/.test(name));
const graph = new Map(files.map((file) => [file, importsOf(file).flatMap((name) => check(file, name))]));
for (const file of files) if (floorOf(file) < 0) faults.push(`${file} lies on no floor`);

const visited = new Set();
function findCircles(file, path) {
  if (path.includes(file)) faults.push(`An import circle: ${[...path.slice(path.indexOf(file)), file].join(" -> ")}`);
  if (visited.has(file)) return;
  visited.add(file);
  for (const target of graph.get(file) ?? []) findCircles(target, [...path, file]);
}
for (const file of files) findCircles(file, []);

for (const fault of new Set(faults)) console.error(fault);
if (faults.length > 0) process.exitCode = 1;
