// Writes docs/api.md from the built declarations. With --check it writes nothing, and fails if the page is stale.
import { execSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { SyntaxKind } from "typescript/ast";
import { API, SymbolFlags } from "typescript/sync";

const PAGE = "docs/api.md";
const GUIDES = {
  zabra: "client.md",
  "zabra/recipes": "recipes.md",
  "zabra/server": "embedding.md",
  "zabra/testing": "embedding.md",
  "zabra/node-zookeeper-client": "node-zookeeper-client.md",
};

const entries = Object.entries(JSON.parse(readFileSync("package.json", "utf8")).exports)
  .filter(([, targets]) => targets.require)
  .map(([path, targets]) => ({ name: `zabra${path.slice(1)}`, file: targets.require.types }));
const api = new API({ cwd: process.cwd() });
const program = api.createProgram(
  entries.map(({ file }) => file),
  { types: ["node"] },
);
const project = program.getProject();
const { checker } = project;

const targetOf = (symbol) => (symbol.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol);
const byName = (one, other) => one.name.localeCompare(other.name, "en");

/** The top-level statements of this package that declare the symbol. */
function statementsOf(symbol) {
  return symbol.declarations
    .filter(({ path }) => !path.includes("/node_modules/"))
    .map((handle) => handle.resolve(project))
    .map((node) => (node.kind === SyntaxKind.VariableDeclaration ? node.parent.parent : node))
    .filter((node) => node.parent?.kind === SyntaxKind.SourceFile);
}

function identifiersIn(node, found = []) {
  if (node.kind === SyntaxKind.Identifier) found.push(node);
  node.forEachChild((child) => void identifiersIn(child, found));
  return found;
}

/** tsc gives a made-up name to a base class that a function returns. Only the errors have one. */
const isMadeUp = ({ name }) => name.endsWith("_base");

/** Adds to `known`, and gives, whatever the symbols' declarations name and no section has shown. */
function namedBy(symbols, known) {
  const queue = [...symbols];
  for (const symbol of queue) {
    for (const named of checker.getSymbolAtLocation(statementsOf(symbol).flatMap((node) => identifiersIn(node)))) {
      const target = named && targetOf(named);
      if (!target || known.has(target.id) || isMadeUp(target) || statementsOf(target).length === 0) continue;
      known.add(target.id);
      queue.push(target);
    }
  }
  return queue.slice(symbols.length);
}

function sourceOf(symbol) {
  return statementsOf(symbol)
    .map((node) => node.getFullText().trim())
    .join("\n")
    .replaceAll("\r", "")
    .replace(/^( *\/\*\*(?:(?!\*\/)[\s\S])*\*\/\n)? *(private|protected) .*\n/gm, "")
    .replace(/^(export )?(declare )?/gm, "")
    .replace(/extends \w+Error_base/, "extends ZooKeeperError")
    .replace(/\brequests\.(?=[A-Z])/g, "")
    .replace(/\{\n\}/g, "{}");
}

const codeOf = (symbols) => `\`\`\`ts\n${symbols.map(sourceOf).join("\n\n")}\n\`\`\``;

const sections = entries.map(({ name, file }) => {
  const exported = checker.getExportsOfModule(checker.getSymbolOfSourceFile(file));
  return {
    name,
    symbols: exported
      .filter(({ name }) => name !== "default")
      .map(targetOf)
      .sort(byName),
  };
});
const known = new Set(sections.flatMap(({ symbols }) => symbols.map(({ id }) => id)));
const parts = [
  "# API reference",
  "`npm run docs:api` generates this page from the source. Change the comments there, and not this file.",
  sections.map(({ name }) => `- [${name}](#${name.replace("/", "")})`).join("\n"),
];
for (const { name, symbols } of sections) {
  parts.push(`## ${name}`, `The guide is [${GUIDES[name]}](${GUIDES[name]}).`);
  const helpers = new Set(namedBy(symbols, known).sort(byName));
  for (const symbol of symbols) {
    // A class is shown with the methods that it inherits.
    const [, baseName] = /^class \w+ extends (\w+)/m.exec(sourceOf(symbol)) ?? [];
    const base = [...helpers].find((helper) => helper.name === baseName);
    parts.push(`### ${symbol.name}`, codeOf(helpers.delete(base) ? [symbol, base] : [symbol]));
  }
  if (helpers.size > 0) parts.push(`### Named above, and not exported by ${name}`, codeOf([...helpers]));
}
api.close();

const text = execSync(`npx biome format --stdin-file-path=${PAGE}`, { input: parts.join("\n\n"), encoding: "utf8" });
if (!process.argv.includes("--check")) {
  writeFileSync(PAGE, text);
} else if (readFileSync(PAGE, "utf8") !== text) {
  console.error(`${PAGE} is stale. Run \`npm run docs:api\`, and commit the result.`);
  process.exitCode = 1;
}
