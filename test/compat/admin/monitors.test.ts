import { afterAll, beforeAll, expect, test } from "vitest";
import { connect } from "../../../src/client/index.ts";
import { zabra } from "../../admin/scene.ts";
import { Ensemble } from "../../support/ensemble.ts";
import { freePort, HOST } from "../../support/ports.ts";
import type { Kind } from "../../support/server-process.ts";

/** A leader of two, with one client that owns and watches a node. */
async function start(kind: Kind) {
  const ensemble = await Ensemble.create({ kind, size: 2 });
  cleanUps.push(() => ensemble.close());
  for (const server of ensemble.servers) {
    server.configure({ "admin.enableServer": true, "admin.serverAddress": HOST, "admin.serverPort": await freePort() });
  }
  await ensemble.startAll();
  const leader = await ensemble.leader();
  const zk = await connect(leader.address);
  cleanUps.push(() => zk.close());
  await zk.create("/é", "value", { ephemeral: true });
  await zk.getData("/é", { watch() {} });
  const url = `http://${HOST}:${leader.settings["admin.serverPort"]}/commands`;
  return { ensemble, leader, json: async (name: string) => (await fetch(`${url}/${name}`)).json() };
}

const cleanUps: (() => Promise<unknown>)[] = [];
let ours: Awaited<ReturnType<typeof start>>;
let theirs: typeof ours;
beforeAll(async () => {
  ours = await start("zabra");
  theirs = await start("zookeeper");
});
afterAll(async () => {
  for (const cleanUp of cleanUps.reverse()) await cleanUp();
});

/** The distinct lines, without the figures and names that differ from run to run, or the dump of connections. */
function shape(text: string): string[] {
  const lines = text
    .replace(/version: .*, built on/, "version: V, built on")
    .replace(/Dir=.*/g, "Dir=D")
    .replace(/lop=\w+/g, "lop=L")
    .replace(/^0 expire at.*/gm, "")
    .replace(/expire at \w{3} \w{3} (\d\d [\d:]{8}) \S+/g, "expire at $1")
    .replace(/Connections dump:.*/s, "")
    .replace(/0x[\da-f]+|-?\d+(\.\d+)?/g, "N")
    .split("\n");
  return [...new Set(lines.filter(Boolean))].sort();
}

const WORDS = "ruok isro gtmk srvr stat conf cons dirs dump wchs wchc wchp crst srst";

test.each(WORDS.split(" "))("%s has the same text", async (word) => {
  const expected = shape(await theirs.leader.word(word, 20_000));
  expect(expected).not.toEqual([]);
  expect(shape(await ours.leader.word(word, 20_000))).toEqual(expected);
});

test("envi has the same keys", async () => {
  const keys = async ({ leader }: typeof ours) => (await leader.word("envi", 20_000)).match(/^[\w.]+(?==)/gm);
  expect(await keys(ours)).toEqual(expect.arrayContaining(await keys(theirs)));
});

test("mntr agrees on the counts", async () => {
  const read = async ({ leader }: typeof ours) =>
    Object.fromEntries(
      (await leader.word("mntr", 20_000))
        .trim()
        .split("\n")
        .map((line) => line.slice(3).split("\t")),
    );
  const [mine, real] = [await read(ours), await read(theirs)];
  const same = "server_state peer_state znode_count watch_count ephemerals_count global_sessions quorum_size";
  for (const name of `${same} learners synced_followers synced_observers`.split(" ")) {
    expect(`${name} ${mine[name]}`).toBe(`${name} ${real[name]}`);
  }
});

/** Each leaf's path and type. Keys that are ids or times read as N. */
function fields(value: unknown, path = ""): string[] {
  if (typeof value !== "object" || value === null) return [`${path}: ${typeof value}`];
  return Object.entries(value).flatMap(([key, inner]) => fields(inner, `${path}.${key.replace(/^-?\d+$/, "N")}`));
}

/** What docs/monitoring.md lists as missing. */
const NOT_KEPT =
  /client_response|fsync_threshold_exceed_count|auth_failed_count|non_mtls|provider_null|reachable|wildcard_addresses/;
const COMMANDS = "conf cons dirs dump gtmk isro lead lsnp obsr ruok srvr stat voting_view wchc wchp wchs zabstate nope";

test.each(COMMANDS.split(" "))("/commands/%s has the same fields", async (name) => {
  const [mine, real] = [await ours.json(name), await theirs.json(name)];
  expect([mine.command, mine.error]).toEqual([real.command, real.error]);
  expect(fields(real).filter((field) => !NOT_KEPT.test(field) && !fields(mine).includes(field))).toEqual([]);
});

test("zabra status reads Apache ZooKeeper too", async () => {
  const { status, output } = await zabra(["status", theirs.ensemble.hosts]);
  expect(output).toMatch(new RegExp(`^${theirs.leader.address} +leader +0x\\w+ +0 +1 +6 +3\\.`, "m"));
  expect(status).toBe(0);
});
