import { createHash } from "node:crypto";
import { existsSync, statSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { folderProof, readFolderKey } from "../../src/admin/folder-key.ts";
import { authorise } from "../../src/admin/http/authorise.ts";
import { limitedCopy } from "../../src/admin/http/snapshot-copy.ts";
import { Authority } from "../../src/auth/authority.ts";
import { loadConfig } from "../../src/config/config.ts";
import { NodeFolder } from "../../src/host/disk.ts";
import { OPEN_ACL } from "../../src/protocol/records.ts";
import { SnapshotWriter } from "../../src/storage/snapshot-files.ts";
import { ReadOnlyFolder } from "../../src/tools/open-folders.ts";
import { loadBackup } from "../../src/tools/zabra/load.ts";
import { encodeAcl } from "../../src/tree/acls.ts";
import { TreeCapture } from "../../src/tree/capture.ts";
import { Tree } from "../../src/tree/tree.ts";
import { HOST } from "../support/ports.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { Wire } from "../support/wire.ts";
import { adminServer, zabra } from "./scene.ts";

const digest = (login: string) => `${login.split(":")[0]}:${createHash("sha1").update(login).digest("base64")}`;
const SUPER = { "DigestAuthenticationProvider.superDigest": digest("super:secret") };
const alice = (perms: number) => ({ perms, scheme: "digest", id: digest("alice:pass") });
const anyone = (perms: number) => ({ perms, scheme: "world", id: "anyone" });
const treeIn = (bytes: Buffer) => loadBackup(new ReadOnlyFolder(tempFolder({ backup: bytes })), "backup").tree;

/** A server with one value and one idle session. `ask` says which of their secrets a snapshot gives away. */
async function scene(settings = {}) {
  const server = await adminServer({ ...SUPER, ...settings });
  const zk = await server.client({ auth: [{ scheme: "digest", credentials: "super:secret" }] });
  await zk.create("/secret", "crown jewels");
  const wire = await Wire.open(server.port);
  const ask = async (authorization: string) => {
    const response = await server.get("/commands/snapshot", { authorization });
    const body = Buffer.from(await response.arrayBuffer());
    if (response.status !== 200) return response.status;
    expect(body.includes("crown jewels")).toBe(true);
    expect(treeIn(body).sessions.has(wire.session.id)).toBe(true);
    return body.includes(wire.session.password) ? "passwords" : "values";
  };
  return { ...server, zk, ask, wire, [Symbol.dispose]: () => wire[Symbol.dispose]() };
}

test("an open root gives only what the client port would, and no password", async () => {
  using server = await scene();
  const { zk, ask } = server;
  for (const [acl, anonymous, asAlice] of [
    [[anyone(31)], "values", "values"],
    [[anyone(1)], "values", "values"],
    [[anyone(30)], 403, 403],
    [[alice(31)], 403, "values"],
    [[anyone(1), alice(31)], 403, "values"],
    [[alice(1)], 403, 403],
  ] as const) {
    await zk.setACL("/secret", [...acl]);
    expect([await ask("ip"), await ask("digest alice:pass")]).toEqual([anonymous, asAlice]);
  }
  expect(await ask("digest super:secret")).toBe("passwords");
  await zk.setACL("/", [anyone(31), alice(31)]);
  expect([await ask("ip"), await ask("digest alice:pass")]).toEqual([403, "passwords"]);
  await zk.setACL("/", [anyone(31), alice(30), { perms: 31, scheme: "ip", id: "0.0.0.0/0" }]);
  expect([await ask("ip"), await ask("digest alice:pass")]).toEqual([403, 403]);
});

test.each([
  [{ skipACL: "yes" }, "values"],
  [{ "zabra.admin.openSnapshots": true }, "passwords"],
])("with %j a stranger gets the %s", async (settings, expected) => {
  using server = await scene(settings);
  await server.zk.setACL("/secret", [alice(31)]);
  await server.zk.setACL("/", [anyone(31), alice(31)]);
  expect(await server.ask("ip")).toBe(expected);
});

test("no other command or word gives a value or a password, and restore changes nothing", async () => {
  using server = await scene();
  await server.zk.setACL("/secret", [alice(31)]);
  const index = await (await server.get("/commands")).text();
  const paths = ["/metrics", ...[...index.matchAll(/href="([^"]+)"/g)].map(([, path]) => path)];
  const answers: string[] = [];
  for (const path of paths) answers.push(await (await server.get(path, { authorization: "ip" }, "POST")).text());
  for (const word of "conf cons dirs dump envi hash mntr srvr stat wchc wchp wchs".split(" ")) {
    answers.push(await server.word(word));
  }
  const secrets = [Buffer.from("crown jewels"), Buffer.from(alice(31).id), server.wire.session.password];
  const spellings = secrets.flatMap((secret) => (["utf8", "hex", "base64"] as const).map((as) => secret.toString(as)));
  expect(spellings.filter((spelling) => answers.join().includes(spelling))).toEqual([]);
  expect(answers.join()).toMatch(/Run `zabra backup` on the server's machine.*zabra.admin.openSnapshots=true/);
  expect((await server.get("/commands/restore", { authorization: "digest super:secret" }, "POST")).status).toBe(501);
});

test("the server's own user needs no set-up, and the proof fits no other port, command or run", async () => {
  using server = await scene({ "admin.rateLimiterIntervalInMS": 60_000 });
  await server.zk.setACL("/secret", [alice(31)]);
  const file = join(tempFolder(), "backup");
  expect(await zabra(["backup", file, "--admin", server.url])).toMatchObject({ status: 0 });
  expect(loadBackup(new ReadOnlyFolder(dirname(file)), "backup").tree.nodes.findPath("/secret")).not.toBe(0);

  await server.zk.setACL("/", [alice(31)]);
  const folder = (await server.json("conf")).data_dir;
  const published = await readFolderKey(folder);
  const proof = (port: number, key = published) => folderProof(key, { host: HOST, port });
  expect(statSync(join(folder, "admin.key")).mode & 0o077).toBe(0);
  expect(await server.ask(proof(server.adminPort))).toBe(429);
  expect(await server.ask(proof(server.adminPort + 1))).toBe(401);
  expect(await server.ask(proof(server.adminPort, Buffer.alloc(32)))).toBe(401);
  expect((await server.get("/commands/srst", { authorization: proof(server.adminPort) })).status).toBe(401);
  await server.zk.close();
  await server.server.stop();
  expect(existsSync(join(folder, "admin.key"))).toBe(false);
});

test("a caller who cannot reach the client port may see nothing", async () => {
  const replica = { report: () => ({ tree: { rootAcl: OPEN_ACL } }) };
  const maySee = async (clientHost: string, address: string) => {
    const config = loadConfig({ defines: [`clientPortAddress=${clientHost}`] });
    return (await authorise({ authority: new Authority(), config, replica }, { address }, "ip")).maySee(OPEN_ACL);
  };
  expect(await maySee("127.0.0.1", "192.0.2.7")).toBe(false);
  expect(await maySee("127.0.0.1", "127.0.0.1")).toBe(true);
  expect(await maySee("0.0.0.0", "192.0.2.7")).toBe(true);
});

test("a file of many chunks is checked and rewritten over many turns", async () => {
  const tree = Tree.fresh();
  const COUNT = 20_000;
  for (let id = 1; id <= COUNT; id++) {
    tree.openSession(BigInt(id), 4000, "sixteen bytes...");
    tree.acls.intern(encodeAcl([{ perms: 31, scheme: "sasl", id: `user${id}` }]).wire);
  }
  const folder = new NodeFolder(tempFolder());
  const writer = new SnapshotWriter(folder, "file", { zxid: 1n, clusterId: "", membership: "" });
  const capture = new TreeCapture(tree);
  for (let chunk = capture.next(); chunk; chunk = capture.next()) writer.write(chunk);
  for (const step of writer.finish()) await new Promise(step);
  const copy = async (maySee) =>
    buffer(await limitedCopy(await open(join(folder.path, "file")), { maySee }, new AbortController().signal));

  let [inThisTurn, most] = [0, 0];
  const bytes = await copy(() => {
    if (inThisTurn++ === 0) setImmediate(() => (inThisTurn = 0));
    most = Math.max(most, inThisTurn);
    return true;
  });
  expect(most).toBeLessThan(COUNT / 2);
  expect([bytes.length, bytes.includes("sixteen bytes...")]).toEqual([writer.size, false]);
  expect(new Set([...treeIn(bytes).sessions.values()].map(({ password }) => password)).size).toBe(COUNT);
  await expect(copy(([{ id }]) => id !== "user1")).rejects.toMatchObject({ status: 403 });
});
