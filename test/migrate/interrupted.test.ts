/** The commands that replace a server's data may be killed at any step. */
import { cpSync, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { connect } from "../../src/client/index.ts";
import { startServer } from "../../src/server/index.ts";
import { beginAnew } from "../../src/tools/new-history.ts";
import { takeOver } from "../../src/tools/takeover.ts";
import { savedState } from "../../src/tools/zabra/found.ts";
import { Tree } from "../../src/tree/tree.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { contents, run } from "./operator.ts";
import { siteIn } from "./support.ts";
import { writeVersion2, ZooKeeperModel } from "./zookeeper-model.ts";

const IMAGER = new URL("crash-images.js", import.meta.url).href;
const QUIET = { debug() {}, info() {}, warn() {}, error() {} };
const MEMBERS = "server.1=127.0.0.1:1:2\nserver.2=127.0.0.1:3:4\nserver.3=127.0.0.1:5:6";

const serverOn = (dataDir: string) =>
  startServer({ dataDir, clientPort: 0, log: QUIET, settings: { forceSync: "no", preAllocSize: 1 } });

async function namesServedFrom(dataDir: string, written?: string): Promise<string> {
  await using server = await serverOn(dataDir);
  await using zk = await connect(server.connectString);
  if (written) await zk.create(written);
  return (await zk.getChildren("/")).filter((name) => name !== "zookeeper").join();
}

function addZooKeeperFiles(dataDir: string): void {
  const [empty, model] = [new ZooKeeperModel().snapshot(), new ZooKeeperModel().add("/theirs")];
  writeVersion2(dataDir, { "snapshot.0": empty, "log.1": model.log(1n, 1n) });
}

/** A server that holds `/old`, beside a backup of an empty tree. */
async function scene(lines = "") {
  const home = tempFolder({ "zoo.cfg": `dataDir=$DIR/data\nclientPort=2181\n${lines}`, "data/myid": "1" });
  const [config, dataDir, backup] = ["zoo.cfg", "data", "backup"].map((name) => join(home, name));
  await beginAnew(siteIn(dataDir), { tree: Tree.fresh(), zxid: 1n, acceptedEpoch: 0, warnings: [] });
  cpSync(join(dataDir, "zabra", "zabra-1-0000000000000001.snapshot"), backup);
  await namesServedFrom(dataDir, "/old");
  return { config, dataDir, backup, oldFiles: contents(join(dataDir, "zabra")) };
}

/** Each different state that the data folder passes through while the command runs. */
async function crashImages(dataDir: string, ...args: string[]): Promise<string[]> {
  const folder = tempFolder();
  const env = { NODE_OPTIONS: `--import=${IMAGER}`, CRASH_SUBJECT: dataDir, CRASH_IMAGES: folder };
  const { status, err } = await run(args, { env });
  expect(status, err).toBe(0);
  const images = readdirSync(folder).map((_, step) => join(folder, `${step}`));
  const stateOf = (image: string) =>
    JSON.stringify([readdirSync(image, { recursive: true }).sort(), contents(join(image, "zabra"))]);
  return [...new Map(images.map((image) => [stateOf(image), image])).values()];
}

function setAsideIn(image: string): Record<string, string> | undefined {
  const aside = readdirSync(join(image, "zabra")).find((name) => name.startsWith("replaced-"));
  return aside && contents(join(image, "zabra", aside));
}

const isReplaced = (image: string) => savedState(siteIn(image))?.generation === 2;

test.each([
  { command: "restore --replace", outcome: "" },
  { command: "recover --yes", outcome: "old" },
  { command: "migrate --replace", outcome: "theirs" },
])("after a kill in $command, the server has its old data, or that is set aside", async ({ command, outcome }) => {
  const { config, dataDir, backup, oldFiles } = await scene();
  const [name, flag] = command.split(" ");
  if (name === "migrate") addZooKeeperFiles(dataDir);
  const images = await crashImages(dataDir, name, ...(name === "restore" ? [backup] : []), config, flag);
  expect(new Set(images.map(isReplaced))).toEqual(new Set([false, true]));
  for (const image of images) {
    const wasReplaced = isReplaced(image);
    const served = await namesServedFrom(image).catch((error) => error.message);
    if (wasReplaced) expect([served, setAsideIn(image)]).toEqual([outcome, oldFiles]);
    else expect(served).toMatch(name === "migrate" ? /two histories/ : /^old$/);
  }
});

test("after a kill in recover --rejoin, the old data is in place or set aside, and ZooKeeper's is not taken", async () => {
  const { config, dataDir, oldFiles } = await scene(MEMBERS);
  addZooKeeperFiles(dataDir);
  const images = await crashImages(dataDir, "recover", "--rejoin", "--yes", config);
  expect(new Set(images.map(isReplaced))).toEqual(new Set([false, true]));
  for (const image of images) {
    if (isReplaced(image)) expect(setAsideIn(image)).toEqual(oldFiles);
    else expect(contents(join(image, "zabra"))).toMatchObject(oldFiles);
    const outcome = await takeOver(siteIn(image), { standalone: false }).then(
      (result) => result.outcome,
      (error) => error.message,
    );
    expect(outcome).toMatch(existsSync(join(image, "zabra.takeover")) ? /^done before$/ : /two histories/);
  }
});
