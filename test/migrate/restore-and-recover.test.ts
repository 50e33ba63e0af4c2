import { execFile } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { CreateFlag } from "../../src/protocol/codes.ts";
import { hex } from "../../src/protocol/zxid.ts";
import { beginAnew } from "../../src/tools/new-history.ts";
import { rollForward } from "../../src/tools/roll-forward.ts";
import { loadBackup } from "../../src/tools/zabra/load.ts";
import type { Point } from "../../src/tree/logged-changes.ts";
import { Tree } from "../../src/tree/tree.ts";
import { Ensemble } from "../support/ensemble.ts";
import { HOST } from "../support/ports.ts";
import { create, create2, remove } from "../support/requests.ts";
import { ZABRA_MAIN } from "../support/server-process.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { until } from "../support/until.ts";
import { Wire } from "../support/wire.ts";
import { contents, dump, namesAt, refused, run, zabra } from "./operator.ts";
import { siteIn, treeState } from "./support.ts";

const BACKUP = "zabra-1-0000000000000001.snapshot";

/** Founds a folder on an empty tree, and returns that first snapshot as a backup. */
async function foundIn(dir: string): Promise<string> {
  await beginAnew(siteIn(dir), { tree: Tree.fresh(), zxid: 1n, acceptedEpoch: 0, warnings: [] });
  const backup = join(tempFolder(), "monday.backup");
  copyFileSync(join(dir, "zabra", BACKUP), backup);
  return backup;
}

test("a restore stops at a zxid or a time, ends the sessions, and overwrites nothing unasked", async () => {
  await using ensemble = await Ensemble.create();
  const [server] = ensemble.servers;
  const backup = await foundIn(server.dataDir);
  await server.start().serving();
  using wire = await Wire.open(server.port);
  await wire.ok(create("/lock", "", { flags: CreateFlag.ephemeral }));
  const [first, second] = await Promise.all(["/a", "/b"].map((path) => wire.ok(create2(path))));
  await until(() => Date.now() > second.stat.ctime);
  await wire.ok(remove("/a"));
  const mistake = await zabra("log", server.configPath, "--path", "/a", "--type", "delete");
  expect(mistake).toContain(`${hex(wire.lastZxid)} session ${hex(wire.session.id)} delete /a\n`);
  await server.kill();

  const namesUpTo = (stop?: Point, log = server.dataDir) => {
    const machine = loadBackup(siteIn(server.dataDir).dataFolder, BACKUP);
    rollForward(machine, siteIn(log), stop);
    return Object.keys(treeState(machine.tree).nodes).filter((path) => /^\/(a|b)$/.test(path));
  };
  expect(namesUpTo()).toEqual(["/b"]);
  expect(namesUpTo({ zxid: first.stat.czxid })).toEqual(["/a"]);
  expect(namesUpTo({ time: second.stat.ctime }).sort()).toEqual(["/a", "/b"]);
  expect(() => namesUpTo({ zxid: 0n })).toThrow("past the point to stop at");
  for (const zxid of [2n, wire.lastZxid + 1n]) expect(() => namesUpTo({ zxid })).toThrow(`has no zxid ${hex(zxid)}`);
  const stranger = tempFolder();
  await foundIn(stranger);
  expect(() => namesUpTo(undefined, stranger)).toThrow("belongs to another ensemble");

  const command = ["restore", backup, server.configPath, "--log", server.configPath, "--to", hex(second.stat.czxid)];
  const before = contents(join(server.dataDir, "zabra"));
  expect(await refused(...command)).toContain("holds data. Add --replace");
  expect(contents(join(server.dataDir, "zabra"))).toEqual(before);
  const [, kept] = /kept in (\S+)\./.exec(await zabra(...command, "--replace")) ?? [];
  expect(contents(kept)).toEqual(before);

  await server.start().serving();
  expect(await namesAt(server)).toEqual(["a", "b", "lock"]);
  using resumed = await Wire.open(server.port, { ...wire.session, lastZxid: wire.lastZxid });
  expect(resumed.session.timeout).toBe(0);
});

test("a damaged server says what is lost, asks, and goes on with the rest", async () => {
  await using ensemble = await Ensemble.create({ settings: { preAllocSize: 64 } });
  const [server] = ensemble.servers;
  const backup = await foundIn(server.dataDir);
  await server.start().serving();
  using wire = await Wire.open(server.port);
  for (const path of ["/kept", "/damaged", "/later"]) await wire.ok(create(path));
  await server.stop();
  const folder = join(server.dataDir, "zabra");
  const log = join(folder, readdirSync(folder).find((name) => name.endsWith(".log")) as string);
  writeFileSync(log, readFileSync(log, "latin1").replace("/damaged", "/dAmaged"), "latin1");
  const before = contents(folder);

  expect(await refused("migrate", server.configPath, "--to-zookeeper", tempFolder())).toContain("is damaged at offset");
  expect(await refused("restore", backup, server.configPath, "--log", folder, "--replace")).toContain(
    `stop before that: --to ${hex(wire.lastZxid - 2n)}`,
  );
  const question = await refused("recover", server.configPath);
  expect(question).toMatch(/is damaged at offset \d+/);
  expect(question).toContain(`LOST: whatever this server had logged after ${hex(wire.lastZxid - 2n)}`);
  expect(question).toContain(`went on to at least ${hex(wire.lastZxid)}`);
  expect(contents(folder)).toEqual(before);

  expect(await run(["recover", server.configPath], { input: "yes\r\n" })).toMatchObject({ status: 0 });
  await server.start().serving();
  expect(await namesAt(server)).toEqual(["kept"]);
});

test("zabra backup leaves a file only if all of it came and is sound", async () => {
  const snapshot = readFileSync(await foundIn(tempFolder()));
  const answers: Record<string, RequestListener> = {
    "/commands/snapshot": (request, response) =>
      response.end(request.headers.authorization === "digest a:b" ? snapshot : ""),
    "/short/snapshot": (_, response) => response.end(snapshot.subarray(0, -1)),
    "/locked/snapshot": (_, response) => response.writeHead(403).end('{"error": "Not for you"}'),
  };
  const admin = createServer((request, response) => answers[request.url as string](request, response));
  await once(admin.listen(0, HOST), "listening");
  onTestFinished(() => void admin.close());
  const address = `${HOST}:${(admin.address() as AddressInfo).port}`;
  const dir = tempFolder({ old: "an earlier backup" });

  const [whole, short, locked, existing] = await Promise.all([
    run(["backup", join(dir, "new"), "--admin", address, "--user", "a"], { env: { ZABRA_ADMIN_PASSWORD: "b" } }),
    refused("backup", join(dir, "old"), "--admin", `${address}/short`, "--replace"),
    refused("backup", join(dir, "locked"), "--admin", `http://${address}/locked/`),
    refused("backup", join(dir, "old"), "--admin", address),
  ]);
  expect(whole.out).toContain("Saved 4 znodes");
  expect(short).toMatch(/No backup was made.*ends too soon/);
  expect(locked).toContain("answered 403: Not for you");
  expect(existing).toContain("exists. Name a new file");
  expect(readdirSync(dir)).toEqual(["new", "old"]);
  expect([readFileSync(join(dir, "new")), readFileSync(join(dir, "old"), "utf8")]).toEqual([
    snapshot,
    "an earlier backup",
  ]);
});

test("zabra backup tries servers in turn, keeps the newest files, fills a pipe, and notes only a success", async () => {
  const snapshot = readFileSync(await foundIn(tempFolder()));
  const admin = createServer(({ url }, response) => response.end(snapshot.subarray(url === "/good/snapshot" ? 0 : 9)));
  await once(admin.listen(0, HOST), "listening");
  onTestFinished(() => void admin.close());
  const address = `${HOST}:${(admin.address() as AddressInfo).port}`;
  const [bad, both] = [`${address}/bad`, `${address}/bad, ${address}/good,`];
  const [older, newer] = ["zabra-20200101T000000000Z.backup", "zabra-20210101T000000000Z.backup"];
  const [kept, untouched] = [0, 1].map(() => tempFolder({ [older]: "", [newer]: "", "mine.backup": "" }));
  const keeping = (dir: string) => ["backup", dir, "--keep", "2", "--metrics-file", join(dir, "backup.prom")];
  const startedAt = Math.floor(Date.now() / 1000);

  const [saved, , piped] = await Promise.all([
    run([...keeping(kept), "--admin", both]),
    refused(...keeping(untouched), "--admin", bad),
    promisify(execFile)(process.execPath, [ZABRA_MAIN, "backup", "-", "--admin", both], { encoding: "buffer" }),
  ]);
  expect(saved).toMatchObject({ status: 0, err: expect.stringContaining("No backup was made from") });
  const names = readdirSync(kept);
  expect(names).toEqual(["backup.prom", "mine.backup", newer, expect.stringMatching(/^zabra-\w+\.backup$/)]);
  expect([readFileSync(join(kept, names[3])), piped.stdout]).toEqual([snapshot, snapshot]);
  const [, time] = /^zabra_backup_last_success_timestamp_seconds (\d+)$/m.exec(
    readFileSync(join(kept, names[0]), "utf8"),
  );
  expect(Number(time)).toBeGreaterThanOrEqual(startedAt);
  expect(readdirSync(untouched)).toEqual(["mine.backup", older, newer]);
});

test("the guide's way to undo an rm -r brings the whole subtree back", async () => {
  await using ensemble = await Ensemble.create();
  const [server] = ensemble.servers;
  const backup = await foundIn(server.dataDir);
  await server.start().serving();
  using wire = await Wire.open(server.port);
  for (const path of ["/app", "/app/limits", "/app/config", "/app/config/db", "/app/gone"]) await wire.ok(create(path));
  await wire.ok(remove("/app/gone"));
  const before = await dump(server);
  await zabra("rm", "-r", "/app", "--server", server.address);
  await server.kill();

  const deletes = ["log", server.configPath, "--path", "/app", "--recursive", "--type", "delete"];
  const [, session] = /session (\w+) delete \/app in=multi\n/.exec(await zabra(...deletes));
  const [, first] = (await zabra(...deletes, "--session", session)).split(" ");
  const point = ["--log", server.configPath, "--to", hex(BigInt(first) - 1n)];
  await zabra("restore", backup, server.configPath, "--replace", ...point);
  await server.start().serving();
  expect(await dump(server)).toEqual(before);
});
