import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadZooKeeper } from "../../../src/apache/load.ts";
import { Code, CreateFlag } from "../../../src/protocol/codes.ts";
import { writeWayBack } from "../../../src/tools/export-to-zookeeper.ts";
import { found } from "../../../src/tools/zabra/found.ts";
import { loadZabra } from "../../../src/tools/zabra/load.ts";
import { markClosing } from "../../../src/tree/closing-sessions.ts";
import { refused, run, zabra } from "../../migrate/operator.ts";
import { dirsOf, siteIn, treeState } from "../../migrate/support.ts";
import { Ensemble } from "../../support/ensemble.ts";
import { freePort, HOST } from "../../support/ports.ts";
import { create, exists, setData } from "../../support/requests.ts";
import { tempFolder } from "../../support/temp-folder.ts";
import { until } from "../../support/until.ts";
import { Wire } from "../../support/wire.ts";

const EPHEMERAL = { flags: CreateFlag.ephemeral };

test("ZooKeeper resumes the sessions that have its passwords, but none that was closing or is in a backup", async () => {
  const adminPort = await freePort();
  await using ensemble = await Ensemble.start({
    settings: { tickTime: 200, maxSessionTimeout: 60_000, "admin.enableServer": true, "admin.serverPort": adminPort },
  });
  const [server] = ensemble.servers;
  const resume = ({ session, lastZxid }: Wire) => Wire.open(server.port, { ...session, lastZxid });
  using before = await Wire.open(server.port, { timeout: 60_000 });
  server.configure({ "zabra.zooKeeperPasswords": true });
  await server.restart();
  await until(() => server.log().includes("whoever knows a session's id can take the session over"));
  using holder = await Wire.open(server.port, { timeout: 60_000 });
  await holder.ok(create("/lock", "", EPHEMERAL));
  await holder.ok(create("/value", "old"));
  const backup = join(tempFolder(), "monday.backup");
  await zabra("backup", backup, "--admin", `http://${HOST}:${adminPort}/commands`);

  let isWriting = true;
  const writing = (async () => {
    while (isWriting) await Promise.all(Array.from({ length: 20 }, () => holder.ok(setData("/value", "new"))));
  })();
  const command = ["migrate", server.configPath, "--to-zookeeper", server.dataDir];
  const rehearsal = await run([...command, "--dry-run"]);
  isWriting = false;
  await writing;
  expect(rehearsal.status, rehearsal.err).toBe(0);
  expect(rehearsal.err).toContain("1 of 2 sessions will expire");
  expect(readdirSync(server.dataDir)).not.toContain("version-2");
  expect(await refused(...command)).toContain("A server runs on");
  expect(await refused(...command, "--backup", backup)).toContain("A server runs on");
  const fromBackup = tempFolder();
  await zabra("migrate", server.configPath, "--to-zookeeper", fromBackup, "--backup", backup);
  using closing = await Wire.open(server.port, { timeout: 1000 });
  await closing.ok(create("/half-closed", "", EPHEMERAL));
  await server.kill();

  const { history } = await loadZabra(siteIn(server.dataDir));
  const firstSlice = { session: closing.session.id, rewind: () => ({ remaining: 1 }) };
  markClosing(history.tree, firstSlice);
  await found(siteIn(server.dataDir), { history, clusterId: "", keepOld: false });
  await zabra(...command);
  const { sessions } = treeState((await loadZooKeeper(dirsOf(server.dataDir), {})).tree);
  expect(Object.keys(sessions).sort()).toEqual([1n, before.session.id, holder.session.id].map(String).sort());
  server.kind = "zookeeper";
  server.configure({ "admin.enableServer": false });
  await server.start().serving();
  for (const lost of [closing, before]) {
    using attempt = await resume(lost);
    expect(attempt.session.timeout).toBe(0);
  }
  using kept = await resume(holder);
  await until(async () => (await kept.code(exists("/half-closed"))) === Code.NoNode);
  expect((await kept.ok(exists("/lock"))).ephemeralOwner).toBe(holder.session.id);

  server.configure({ dataDir: fromBackup });
  await server.restart();
  using outdated = await resume(kept);
  expect(outdated.session.timeout).toBe(0);
  using fresh = await Wire.open(server.port, { lastZxid: kept.lastZxid });
  expect((await fresh.ok(exists("/value"))).version).toBe(0);
  await fresh.ok(exists("/lock"));
});

test("a dry run beside a server still finds damage", async () => {
  await using ensemble = await Ensemble.start({ settings: { preAllocSize: 64 } });
  const [server] = ensemble.servers;
  using wire = await Wire.open(server.port);
  for (const path of ["/damaged", "/later", "/last"]) await wire.ok(create(path));
  await server.stop();
  const folder = join(server.dataDir, "zabra");
  const log = join(folder, readdirSync(folder).find((name) => name.endsWith(".log")) as string);
  writeFileSync(log, readFileSync(log, "latin1").replace("/damaged", "/dAmaged"), "latin1");
  const rehearsal = writeWayBack(siteIn(server.dataDir), { target: tempFolder(), dryRun: "beside a server" });
  await expect(rehearsal).rejects.toThrow("is damaged at offset");
});
