/** An ensemble moves from the first release to the checkout one server at a time, while a client writes. */
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { askControl } from "../../src/client/control.ts";
import { ACL, connect, Permission } from "../../src/client/index.ts";
import { listFiles } from "../../src/storage/files.ts";
import { ReadOnlyFolder } from "../../src/tools/open-folders.ts";
import { SteadyWriter } from "../server/steady-writer.ts";
import { Ensemble } from "../support/ensemble.ts";
import { buildRelease, type Release } from "../support/release.ts";
import { type ServerProcess, ZABRA_MAIN } from "../support/server-process.ts";
import { until } from "../support/until.ts";

/** Each filler is worth a snapshot, so a few of them purge the log and a server that stays away needs one. */
const SHORT_LOG = { snapSizeLimitInKb: 256, "zabra.logRetainBytes": 0, preAllocSize: 64 };
const FILLER = Buffer.alloc(256 * 1024);

let release: Release;
beforeAll(async () => {
  release = await buildRelease();
}, 300_000);

async function switchTo(main: string, server: ServerProcess): Promise<void> {
  await server.stop();
  server.main = main;
  await server.start().serving();
}

/** Takes other leaders away until the election has gone to one of `wanted`. */
async function leaderAmong(ensemble: Ensemble, wanted: ServerProcess[]): Promise<ServerProcess> {
  for (let round = 0; round < 20; round++) {
    const leader = await ensemble.leader();
    if (wanted.includes(leader)) return leader;
    // The rival misses a write while it is away, and so cannot win.
    const rival = ensemble.servers.find((server) => server !== leader && !wanted.includes(server));
    if (rival) {
      await rival.stop();
      await using zk = await connect(leader.address);
      await zk.setData("/load", "");
    }
    await leader.stop();
    rival?.start();
    await ensemble.leader(ensemble.servers.filter((server) => server !== leader));
    await ensemble.startAll();
  }
  throw new Error(`none of servers ${wanted.map(({ id }) => id)} was elected`);
}

/** Keeps a follower away until the leader's log no longer reaches back to it, and brings it back as `main`. */
async function returnBySnapshot(follower: ServerProcess, main: string, leader: ServerProcess): Promise<void> {
  await follower.stop();
  await using zk = await connect(leader.address);
  await zk.sync();
  const { lastZxid: leftAt } = zk;
  const logFolder = new ReadOnlyFolder(join(leader.dataDir, "zabra"));
  await until(async () => {
    await zk.setData("/load", FILLER);
    return listFiles(logFolder, "log")[0].zxid > leftAt;
  });
  const before = follower.log().length;
  await switchTo(main, follower);
  expect(follower.log().slice(before)).toMatch(new RegExp(`Taking a snapshot .* from server ${leader.id}`));
}

/** The bit mask of the features that every member supports, as a server of the checkout sees it. */
async function ensembleFeatures(server: ServerProcess): Promise<number> {
  return Number(await until(async () => /^zk_ensemble_features\t(\d+)$/m.exec(await server.word("mntr"))?.[1]));
}

async function expectNoControl(server: ServerProcess, reason: string): Promise<void> {
  await using zk = await connect(server.address, { isOperatorTool: true });
  await expect(askControl(zk, "limit", { target: "10.0.0.1", rate: 0 })).rejects.toThrow(reason);
}

/** An old leader refuses Keeper's writes, and old followers apply them. `deleteAll` works under either. */
async function tryKeeperWrites(server: ServerProcess, leader: "old" | "new"): Promise<void> {
  await using zk = await connect(server.address);
  const outcomes = await Promise.allSettled([
    zk.createIfNotExists("/load"),
    zk.multi([
      { op: "checkNotExists", path: "/doomed" },
      { op: "createIfNotExists", path: "/doomed" },
    ]),
  ]);
  const expected = leader === "old" ? { reason: { name: "UnimplementedError" } } : { status: "fulfilled" };
  expect(outcomes).toMatchObject([expected, expected]);
  await zk.create("/doomed/a/b", "", { parents: true });
  expect(await zk.deleteAll("/doomed")).toBe(3);
}

async function expectEqualDigests({ servers }: Ensemble): Promise<void> {
  const answers = await until(async () => {
    const hashes = await Promise.all(servers.map((server) => server.word("hash")));
    return new Set(hashes.map((hash) => hash.split(":")[0])).size === 1 && hashes;
  });
  expect(answers[0]).toMatch(/^[\da-f]+: \d+\n$/);
  expect(answers).toEqual(servers.map(() => answers[0]));
}

test("three servers upgrade one at a time under writes, and one goes back on the way", async () => {
  const settings = { ...SHORT_LOG, "zabra.operator.test": "ip:127.0.0.1" };
  await using ensemble = await Ensemble.create({ size: 3, settings });
  const { servers } = ensemble;
  for (const server of servers) server.main = release.main;
  await ensemble.startAll();
  await using writer = await SteadyWriter.start(ensemble.hosts);
  const oldest = await ensemble.leader();
  const [first, second] = servers.filter((server) => server !== oldest);

  const expectNoFeatures = async () => {
    for (const server of servers) if (server.main === ZABRA_MAIN) expect(await ensembleFeatures(server)).toBe(0);
    for (const server of servers.filter(({ main }) => main === ZABRA_MAIN))
      await expectNoControl(server, "older release");
  };

  // An old leader serves a new follower, from its log and then by snapshot.
  await expectNoControl(oldest, "older release of Zabra");
  await switchTo(ZABRA_MAIN, first);
  await writer.progress();
  await returnBySnapshot(first, ZABRA_MAIN, await leaderAmong(ensemble, [oldest, second]));
  await leaderAmong(ensemble, [oldest, second]);
  await tryKeeperWrites(first, "old");
  await writer.progress();
  await expectNoFeatures();

  // A new leader has only old followers, and sends one of them a snapshot.
  await leaderAmong(ensemble, [first]);
  await tryKeeperWrites(first, "new");
  await writer.progress();
  await returnBySnapshot(second, release.main, first);
  await writer.progress();
  await expectNoFeatures();

  // The release opens what the checkout has written as leader.
  await switchTo(release.main, first);
  await writer.progress();
  expect(first.log()).not.toMatch(/damaged/);

  // The last old server leads two new ones, and then follows one.
  for (const server of [first, second]) {
    await switchTo(ZABRA_MAIN, server);
    await writer.progress();
  }
  await leaderAmong(ensemble, [oldest]);
  await writer.progress();
  await leaderAmong(ensemble, [first, second]);
  await writer.progress();
  await expectNoFeatures();

  // A member that is away still counts.
  await oldest.stop();
  await writer.progress();
  await expectNoFeatures();
  await switchTo(ZABRA_MAIN, oldest);
  await writer.progress();
  for (const server of servers) await until(async () => (await ensembleFeatures(server)) !== 0);
  await leaderAmong(ensemble, [oldest]);
  await writer.verify(servers);
  await expectEqualDigests(ensemble);
  expect(servers.flatMap(({ crashes }) => crashes)).toEqual([]);
});

test.each(["client", "server"])("the change feed works when only the %s is the release's", async (old) => {
  await using ensemble = await Ensemble.create();
  const [server] = ensemble.servers;
  if (old === "server") server.main = release.main;
  await ensemble.startAll();
  const library = old === "client" ? await release.load<{ connect: typeof connect }>("client") : { connect };
  await using zk = await library.connect(server.address);
  await zk.create("/app");
  const seen: string[] = [];
  for await (const { type, path } of zk.changes("/app", { snapshot: true })) {
    if (seen.push(`${type} ${path}`) === 4) break;
    if (type === "progress") await zk.create("/app/node");
    if (type === "created") await server.restart().then(() => zk.delete("/app/node"));
  }
  expect(seen).toEqual(["existing /app", "progress /app", "created /app/node", "deleted /app/node"]);
});

/** Changes a node with a long ACL three times in one multi, and returns the zxid before that. */
async function repeatLongAcl(server: ServerProcess, path: string): Promise<bigint> {
  await using zk = await connect(server.address);
  const acl = [...ACL.open, { perms: Permission.read, scheme: "digest", id: `${"u".repeat(2000)}:x` }];
  const { stat } = await zk.create2(path, "", { acl });
  await zk.multi(["1", "2", "3"].map((data) => ({ op: "setData", path, data })));
  await zk.create(`${path}/end`);
  return stat.czxid;
}

async function valuesInFeed(server: ServerProcess, path: string, after: bigint): Promise<string> {
  await using zk = await connect(server.address);
  await zk.sync();
  let values = "";
  for await (const { type, data } of zk.changes(path, { after })) {
    if (type === "created") break;
    values += data ?? "";
  }
  return values;
}

test("references to long ACLs wait for the last member, and the release still applies them", async () => {
  await using ensemble = await Ensemble.create({ size: 3 });
  const [old, ...others] = ensemble.servers;
  old.main = release.main;
  await ensemble.startAll();
  expect(await valuesInFeed(old, "/a", await repeatLongAcl(await leaderAmong(ensemble, others), "/a"))).toBe("123");

  await switchTo(ZABRA_MAIN, old);
  const leader = await leaderAmong(ensemble, others);
  await until(async () => (await ensembleFeatures(leader)) !== 0);
  const after = await repeatLongAcl(leader, "/b");
  expect(await valuesInFeed(old, "/b", after)).toBe("123");

  await switchTo(release.main, old);
  expect(await valuesInFeed(old, "/b", after)).toBe("1");
  await expectEqualDigests(ensemble);
});
