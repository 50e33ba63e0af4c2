import { createHash } from "node:crypto";
import { mkdtempSync, renameSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, expect, test } from "vitest";
import { Code } from "../../../src/protocol/codes.ts";
import { dump, LOGIN, logIn, run, zabra } from "../../migrate/operator.ts";
import { Ensemble } from "../../support/ensemble.ts";
import { javaProgram } from "../../support/java.ts";
import { freePort, HOST } from "../../support/ports.ts";
import { Program } from "../../support/program.ts";
import { reconfig } from "../../support/requests.ts";
import { ServerProcess } from "../../support/server-process.ts";
import { until } from "../../support/until.ts";

const beside = (name: string) => fileURLToPath(new URL(name, import.meta.url));
const SUPER_DIGEST = `alice:${createHash("sha1").update(LOGIN).digest("base64")}`;
const lineOf = (server: ServerProcess) => `${HOST}:${server.quorumPort}:${server.electionPort};${server.address}`;

const vault = mkdtempSync(join(tmpdir(), "zabra-test-"));
afterAll(() => rmSync(vault, { recursive: true }));
const backupFile = join(vault, "story.backup");
/** What the first test leaves to the second. */
let story: { backupZxid: bigint; tree: Awaited<ReturnType<typeof dump>> } | undefined;

async function addServer(ensemble: Ensemble): Promise<void> {
  const [first] = ensemble.servers;
  const id = ensemble.servers.length + 1;
  const server = await ServerProcess.create("zabra", id, join(ensemble.root, String(id)));
  ensemble.servers.push(server);
  const members = Object.fromEntries(ensemble.servers.map((member) => [`server.${member.id}`, lineOf(member)]));
  server.configure({ ...first.settings, ...members, dataDir: server.dataDir });
  server.properties = { "zookeeper.DigestAuthenticationProvider.superDigest": SUPER_DIGEST };
  await server.start().serving();
  using wire = await logIn(await ensemble.leader());
  await until(async () => (await wire.code(reconfig({ joining: `server.${id}=${lineOf(server)}` }))) === Code.Ok);
}

test("an ensemble moves to Zabra, restarts, grows, is backed up and moves back, under stock clients", async () => {
  await using ensemble = await Ensemble.start({
    kind: "zookeeper",
    size: 3,
    clientPortsInMembers: true,
    settings: { reconfigEnabled: true, snapCount: 200, preAllocSize: 1024, maxSessionTimeout: 120_000 },
    properties: { "zookeeper.DigestAuthenticationProvider.superDigest": SUPER_DIGEST },
  });
  const { servers, hosts } = ensemble;
  await using kazoo = new Program(["/usr/bin/python3", beside("kazoo_writer.py"), hosts]);
  await using java = new Program([...javaProgram(beside("JavaWriter.java")), hosts]);
  const advance = () => Promise.all([kazoo, java].map((client) => client.ask("advance", /^advanced$/m)));
  await advance();

  // Their logs end at different points.
  await (await ensemble.follower()).kill();
  await advance();
  await ensemble.killAll();
  const adminPort = await freePort();
  const admin = { "admin.enableServer": true, "admin.serverAddress": HOST, "admin.serverPort": adminPort };
  Object.assign(servers[0].properties, admin);
  for (const server of servers) server.kind = "zabra";
  await ensemble.startAll();
  await advance();

  for (const server of servers) {
    expect(await server.stop()).toBe(0);
    await server.start().serving();
    await advance();
  }

  await addServer(ensemble);
  await addServer(ensemble);
  await advance();

  const login = { env: { ZABRA_ADMIN_PASSWORD: "secret" } };
  const saved = await run(["backup", backupFile, "--admin", `${HOST}:${adminPort}`, "--user", "alice"], login);
  expect(saved.status, saved.err).toBe(0);
  await advance();

  // Here too, the logs end at different points.
  await servers[4].kill();
  await advance();
  await Promise.all(servers.map((server) => server.stop()));
  for (const server of servers) {
    if (server.id <= 3) renameSync(join(server.dataDir, "version-2"), join(server.dataDir, "version-2.old"));
    await zabra("migrate", server.configPath, "--to-zookeeper", server.dataDir);
    server.kind = "zookeeper";
  }
  await ensemble.startAll();
  await advance();
  expect((await servers[0].word("conf")).match(/^server\.\d=.*:participant/gm)).toHaveLength(5);

  const reports = await Promise.all([kazoo, java].map((client) => client.ask("finish", /^\{"keptSession".*\}$/m)));
  const tree = await dump(servers[0]);
  for (const [report] of reports) {
    const { keptSession, acknowledged } = JSON.parse(report) as { keptSession: boolean; acknowledged: string[][] };
    expect(keptSession).toBe(true);
    expect(acknowledged.map(([path]) => [path, tree[path]?.data])).toEqual(acknowledged);
    const zxids = acknowledged.map(([path]) => tree[path].stat.czxid);
    expect(zxids).toEqual(zxids.toSorted((a, b) => Number(a - b)));
  }
  for (const server of servers.slice(1)) expect(await dump(server)).toEqual(tree);
  story = { backupZxid: BigInt(/at zxid (0x\w+)/.exec(saved.out)?.[1] as string), tree };
});

test("that backup founds an ensemble with the tree as it was at its zxid", async () => {
  if (!story) throw new Error("the story did not come to its end");
  const { backupZxid, tree } = story;
  await using ensemble = await Ensemble.create({ size: 3 });
  await zabra("restore", backupFile, ensemble.servers[0].configPath);
  const restored = ensemble.servers[0].start();
  await until(() => restored.word("srvr"));
  await ensemble.startAll();

  // The clients only added nodes, so the earlier tree is the final one without those that came later.
  const expected = structuredClone(tree);
  for (const parent of ["/kazoo", "/java"]) {
    const node = expected[parent];
    const later = node.children.filter((name) => tree[`${parent}/${name}`].stat.czxid > backupZxid);
    expect(later.length).toBeGreaterThan(0);
    for (const name of later) delete expected[`${parent}/${name}`];
    node.children = node.children.slice(0, -later.length);
    const { length } = node.children;
    const pzxid = tree[`${parent}/${node.children[length - 1]}`].stat.czxid;
    node.stat = { ...node.stat, numChildren: length, cversion: length, pzxid };
  }
  for (const server of ensemble.servers) expect(await dump(server)).toEqual(expected);
});
