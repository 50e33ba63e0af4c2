// Runs after tsc. It adds a CommonJS copy of the library for loaders that cannot require ES modules, such as Jest.
// Node, Bun, Deno and bundlers get the ES modules for `require` too, so a program there has one copy.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, posix, relative, resolve, sep } from "node:path";
import { build } from "esbuild";

const OUT = "dist/cjs";
const manifestOf = (folder) => JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
const pathBetween = (from, to) => `./${relative(from, to).replaceAll(sep, "/")}`;
const { exports: entries, dependencies } = manifestOf(".");
const common = { bundle: true, format: "cjs", platform: "node", target: "node20", logLevel: "warning" };

/** Such a loader cannot require these packages either, so they are converted too, into one file. */
const esmOnly = Object.keys(dependencies).filter((name) => {
  const { type, exports } = manifestOf(join("node_modules", name));
  return type === "module" && !JSON.stringify(exports ?? "").includes('"require"');
});
const CONVERTED = join(OUT, "converted-packages.js");

async function convertPackages() {
  const contents = esmOnly.map((name) => `exports["${name}"] = require("${name}");`).join("\n");
  const { metafile } = await build({
    ...common,
    stdin: { contents, resolveDir: "." },
    outfile: CONVERTED,
    metafile: true,
  });
  const folders = new Set(
    Object.keys(metafile.inputs).flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
  );
  const licences = [...folders].flatMap((folder) =>
    readdirSync(folder)
      .filter((name) => /^licen[cs]e/i.test(name))
      .map((name) => `${manifestOf(folder).name}\n\n${readFileSync(join(folder, name), "utf8")}`),
  );
  writeFileSync(`${CONVERTED}.LICENSE.txt`, licences.join("\n\n"));
}

/** Keeps each module a file of its own, and points its imports of those packages at the converted ones. */
const fileByFile = {
  name: "file-by-file",
  setup(builder) {
    builder.onResolve({ filter: /./ }, ({ path, kind, resolveDir }) => {
      if (kind === "entry-point") return undefined;
      if (!esmOnly.includes(path)) return { path, external: true };
      const converted = pathBetween(resolve(OUT, relative("dist", resolveDir)), CONVERTED);
      return { path: `${path} in ${converted}`, namespace: "converted", pluginData: { name: path, converted } };
    });
    builder.onLoad({ filter: /./, namespace: "converted" }, ({ pluginData: { name, converted } }) => ({
      contents: `module.exports = require("${converted}")["${name}"];`,
    }));
  },
};

const modules = readdirSync("src", { recursive: true })
  .filter((file) => /(?<!\.d)\.ts$/.test(file) && !["cli", "console"].includes(file.split(sep)[0]))
  .map((file) => join("dist", file.replace(/ts$/, "js")));

await Promise.all([
  convertPackages(),
  build({
    ...common,
    entryPoints: modules,
    outbase: "dist",
    outdir: OUT,
    plugins: [fileByFile],
    // Jest has no `import()` without a flag.
    supported: { "dynamic-import": false },
    define: { "import.meta.url": "undefined" },
  }),
]);
writeFileSync(join(OUT, "package.json"), '{ "type": "commonjs" }\n');

// A project that targets ES5, which is tsc 5's default, cannot read this mark of a class with # fields.
for (const file of modules.map((module) => join(OUT, relative("dist", module)).replace(/js$/, "d.ts"))) {
  const declarations = readFileSync(file, "utf8");
  if (declarations.includes("#private;")) writeFileSync(file, declarations.replace(/^ *#private;\r?\n/gm, ""));
}

// Both forms share the declarations that tsc put there, or a Client from one would not fit a recipe from the other.
for (const { import: esm, require: cjs } of Object.values(entries).filter((entry) => entry.import)) {
  const from = posix.normalize(pathBetween(dirname(esm.types), cjs.default));
  const lines = [`export * from "${from}";`];
  if (/^export default /m.test(readFileSync(cjs.types, "utf8"))) lines.push(`export { default } from "${from}";`);
  writeFileSync(esm.types, `${lines.join("\n")}\n`);
}
