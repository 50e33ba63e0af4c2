import { cpSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startEnsemble } from "../../src/testing/index.ts";
import { certify } from "../support/certificates.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { CHECKOUT, INSTALL, NEWEST_LTS, run } from "./project.ts";

const TOOLS = ["typescript@5.9", "jest@30", "publint@0.3", "@arethetypeswrong/cli@0.18", "bun@1", "deno@2", NEWEST_LTS];
const ESBUILD = join(CHECKOUT, "node_modules/.bin/esbuild");
const SECRETS = {
  "keys.pem": certify("localhost", { hosts: ["127.0.0.1"], isAuthority: true }).pem,
  "jaas.conf": 'Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_ann="secret"; };',
};
const BOTH_FORMS = 'import("./both-forms.mjs").then((program) => program.bothForms()).then(console.log);';

const tools = realpathSync(mkdtempSync(join(tmpdir(), "zabra-tools-")));
const tool = (name: string): string => join(tools, "node_modules/.bin", name);
const NODES = [process.execPath, tool("node")];
let tarball: string;

beforeAll(async () => {
  writeFileSync(join(tools, "package.json"), "{}");
  const [packed] = await Promise.all([
    run(CHECKOUT, "npm", "pack", "--silent", "--pack-destination", tools),
    run(tools, "npm", ...INSTALL, ...TOOLS),
  ]);
  tarball = join(tools, packed.trim());
  expect(await run(tools, tool("node"), "-p", "'node@' + parseInt(process.versions.node)")).toBe(`${NEWEST_LTS}\n`);
}, 300_000);
afterAll(() => rmSync(tools, { recursive: true, force: true }));

/** A new project with the packed package and the programs in it. */
async function project(files: Record<string, string> = {}): Promise<string> {
  const folder = tempFolder({ "package.json": "{}", ...SECRETS, ...files });
  cpSync(new URL("programs", import.meta.url), folder, { recursive: true });
  await run(folder, "npm", ...INSTALL, tarball, "@types/node@20");
  return folder;
}

/** It checks the package's declarations too, since skipLibCheck is off. */
function tsc(folder: string, module: string, ...files: string[]): Promise<string> {
  return run(folder, tool("tsc"), "--strict", "--module", module, ...files);
}

/** What the program prints on this Node and on the newest LTS, which must be the same. */
async function onEachNode(folder: string, ...args: string[]): Promise<string> {
  const [here, newest] = await Promise.all(NODES.map((node) => run(folder, node, ...args)));
  expect(newest).toBe(here);
  return here;
}

test("publint and arethetypeswrong find nothing", async () => {
  await Promise.all([
    run(tools, tool("publint"), "--strict", tarball),
    run(tools, tool("attw"), "--no-definitely-typed", tarball),
  ]);
});

test("tsc 5.9 with module commonjs and its default target, and Jest without a flag", async () => {
  const folder = await project({ "tour.test.js": 'test("tour", require("./tour.js").tour, 60_000);' });
  await tsc(folder, "commonjs", "main.ts");
  expect(await onEachNode(folder, "main.js")).toBe("done\n");
  await onEachNode(folder, tool("jest"), "tour.test.js");
});

test("tsc 5.9 with module node16, and programs that load both forms", async () => {
  const folder = await project({
    "both.js": BOTH_FORMS,
    // Jest on the newest Node cannot require a module while it is still importing it.
    "both.test.mjs": `import "zabra/recipes"; test("both", async () => void (await (await import("./both-forms.mjs")).bothForms()), 60_000);`,
  });
  await tsc(folder, "node16", "main.ts", "both-forms.mts");
  expect(readFileSync(join(folder, "tour.js"), "utf8")).toContain('require("zabra")');
  expect(await onEachNode(folder, "both.js")).toBe("true\n");
  await onEachNode(folder, "--experimental-vm-modules", tool("jest"), "--testMatch", "**/both.test.mjs");
});

test("esbuild bundles and minifies it, in either format", async () => {
  const [folder, elsewhere] = [await project({ "both.js": BOTH_FORMS }), tempFolder(SECRETS)];
  const bundle = async (entry: string, format: string, name: string): Promise<string> => {
    const flags = ["--bundle", "--minify", "--platform=node", `--format=${format}`];
    await run(folder, ESBUILD, entry, ...flags, `--outfile=${join(elsewhere, name)}`);
    return onEachNode(elsewhere, name);
  };
  expect(await bundle("main.ts", "cjs", "main.cjs")).toBe("done\n");
  expect(await bundle("main.ts", "esm", "main.mjs")).toBe("done\n");
  expect(await bundle("both.js", "cjs", "both.cjs")).toBe("true\n");
});

test("the client and the recipes run on Bun and Deno", async () => {
  await using ensemble = await startEnsemble({ size: 1 });
  const folder = await project({
    "package.json": '{ "type": "module" }',
    "client.ts": `import { clientTour } from "./client-tour.ts"; await clientTour("${ensemble.connectString}"); console.log("done");`,
  });
  expect(await run(folder, tool("bun"), "client.ts")).toBe("done\n");
  expect(await run(folder, tool("deno"), "run", "--allow-net", "client.ts")).toBe("done\n");
});
