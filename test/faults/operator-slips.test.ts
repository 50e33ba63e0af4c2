/** Slips that once confused two histories, made with real servers and the real commands. */
import { execFile } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { Ensemble } from "../support/ensemble.ts";
import { freePort, HOST } from "../support/ports.ts";
import * as r from "../support/requests.ts";
import { ServerProcess, ZABRA_MAIN } from "../support/server-process.ts";
import { SlowDisk } from "../support/slow-disk.ts";
import { until } from "../support/until.ts";
import { Wire } from "../support/wire.ts";

const zabra = (...args: string[]) => promisify(execFile)(process.execPath, [ZABRA_MAIN, ...args]);

async function ask<Value>(server: ServerProcess, ...requests: r.Request<Value>[]): Promise<Value> {
  using wire = await Wire.open(server.port);
  await wire.ok(r.sync());
  return (await Promise.all(requests.map((request) => wire.ok(request))))[0];
}

async function expectEverywhere(ensemble: Ensemble, names: string[]): Promise<void> {
  await ensemble.startAll();
  for (const server of ensemble.servers) expect(await ask(server, r.getChildren("/"))).toEqual([...names, "zookeeper"]);
}

/** Waits until a server gives this reason for not serving. It fails if the server serves instead. */
async function expectWaiting(server: ServerProcess, reason: RegExp): Promise<void> {
  await until(async () => (await server.mode()) || reason.test(server.log()));
  expect(await server.mode(), server.log()).toBeUndefined();
}

/** Three servers that have never run. The first has a backup restored to it. */
async function restoredEnsemble(): Promise<Ensemble> {
  const adminPort = await freePort();
  const settings = { "admin.enableServer": true, "admin.serverAddress": HOST, "admin.serverPort": adminPort };
  await using source = await Ensemble.start({ settings });
  await ask(source.servers[0], r.create("/restored"));
  const backup = join(source.root, "monday.backup");
  await zabra("backup", backup, "--admin", `http://${HOST}:${adminPort}/commands`);
  const ensemble = await Ensemble.create({ size: 3 });
  await zabra("restore", backup, ensemble.servers[0].configPath);
  return ensemble;
}

test("empty servers wait for a restored one that is still loading", async () => {
  await using ensemble = await restoredEnsemble();
  const [restored, ...empty] = ensemble.servers;
  // Loading ends with a few fsyncs, so a slow disk stands in for a large backup.
  const disk = new SlowDisk(restored);
  disk.slowBy(3000);
  restored.start();
  await until(() => restored.log().includes("is starting"));
  await sleep(500);
  for (const server of empty) server.start();
  for (const server of empty) await expectWaiting(server, /server 1 is loading its data/);
  disk.heal();
  await expectEverywhere(ensemble, ["restored"]);
});

test("servers that were told to rejoin found no ensemble before the restored one starts", async () => {
  await using ensemble = await restoredEnsemble();
  const others = ensemble.servers.slice(1);
  for (const server of others) await zabra("recover", "--rejoin", "--yes", server.configPath);
  for (const server of others) server.start();
  for (const server of others) await expectWaiting(server, /cannot reach server 1/);
  await expectEverywhere(ensemble, ["restored"]);
});

test("a member that was run alone neither leads its ensemble again nor wipes its writes", async () => {
  const settings = { snapSizeLimitInKb: 64, "zabra.logRetainBytes": 0, preAllocSize: 64 };
  await using ensemble = await Ensemble.start({ size: 3, settings });
  const [leader, stray] = [await ensemble.leader(), await ensemble.follower()];
  const others = ensemble.servers.filter((server) => server !== stray);
  await ask(stray, r.create("/before"));
  await stray.stop();
  await ask(leader, r.create("/meanwhile"));

  const asMember = stray.settings;
  stray.configure({ "server.1": undefined, "server.2": undefined, "server.3": undefined });
  await stray.start().serving();
  await until(() => stray.log().includes("This data belongs to an ensemble"));
  await ask(stray, r.create("/alone"));
  // Each is worth a snapshot, so the log is purged past the fork.
  for (let n = 0; n < 20; n++) await ask(stray, r.setData("/alone", Buffer.alloc(100_000)));
  await stray.stop();
  stray.configure(asMember);
  stray.start();
  await leader.kill();
  await expectWaiting(stray, /has the data of another cluster.*recover --rejoin/);

  await leader.start().serving();
  for (const server of others) {
    await server.serving();
    expect(await ask(server, r.getChildren("/"))).toEqual(["before", "meanwhile", "zookeeper"]);
  }
  await stray.stop();
  expect((await zabra("log", stray.configPath, "--path", "/alone")).stdout).toContain("setData /alone");
  await zabra("recover", "--rejoin", "--yes", stray.configPath);
  await expectEverywhere(ensemble, ["before", "meanwhile"]);
});

test("of two processes with one myid the healthy one stays, and both logs name the clash", async () => {
  await using ensemble = await Ensemble.start({ size: 3 });
  const healthy = await ensemble.follower();
  using wire = await Wire.open(healthy.port);
  const twin = await ServerProcess.create("zabra", healthy.id, join(ensemble.root, "twin"));
  ensemble.servers.push(twin);
  // On one machine the twin needs ports of its own. The others go on dialling the healthy one.
  const ownLine = { [`server.${twin.id}`]: `${HOST}:${twin.quorumPort}:${twin.electionPort}` };
  twin.configure({ ...healthy.settings, ...ownLine, dataDir: twin.dataDir, clientPort: twin.port });
  twin.start();
  await expectWaiting(twin, new RegExp(`another process uses its id ${twin.id}`));
  await until(() => healthy.log().includes(`uses this server's id ${twin.id}`));
  await wire.ok(r.create("/still-connected"));
  expect(healthy.log()).not.toContain("No longer following");
});
