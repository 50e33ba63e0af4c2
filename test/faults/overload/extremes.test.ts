import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { AddWatchMode } from "../../../src/protocol/codes.ts";
import { Ensemble } from "../../support/ensemble.ts";
import * as r from "../../support/requests.ts";
import type { ServerProcess } from "../../support/server-process.ts";
import { until } from "../../support/until.ts";
import { open, pump, startProbed, times, withstands } from "./siege.ts";

/** Replays the log, and then starts from a snapshot. */
async function afterRestarts(ensemble: Ensemble, check: (server: ServerProcess) => Promise<void>): Promise<void> {
  for (const fromSnapshot of [false, true]) {
    if (fromSnapshot) await takeSnapshots(ensemble);
    await ensemble.killAll();
    for (const server of ensemble.servers) server.configure({ snapCount: 100 });
    await ensemble.startAll();
    for (const server of ensemble.servers) await check(server);
  }
}

function filesOf(server: ServerProcess, ending: string): string[] {
  const folder = join(server.dataDir, "zabra");
  return readdirSync(folder).flatMap((name) => (name.endsWith(ending) ? [join(folder, name)] : []));
}

async function takeSnapshots({ servers }: Ensemble): Promise<void> {
  const before = servers.flatMap((server) => filesOf(server, ".snapshot"));
  const wire = await open(servers[0]);
  await until(async () => {
    await pump(wire, 100, 10, () => r.setData("/", ""));
    return servers.every((server) => filesOf(server, ".snapshot").some((file) => !before.includes(file)));
  });
}

test("a session with 50,000 ephemerals closes, and they stay gone", async () => {
  await using ensemble = await startProbed({ size: 3 });
  const follower = await ensemble.follower();
  const [owner, watcher] = [await open(follower), await open(follower)];
  await owner.ok(r.create("/workers"));
  const scenario = async () => {
    await pump(owner, 50_000, 500, () => r.create("/workers/a-worker-with-a-name-of-some-length-", "", { flags: 3 }));
    await watcher.ok(r.addWatch("/workers", AddWatchMode.recursive));
    await owner.ok(r.closeSession());
    await watcher.ok(r.sync());
    expect(new Set(watcher.takeEvents().map((event) => event.path)).size).toBe(50_000);
  };
  await withstands(ensemble, scenario, { server: follower });
  await afterRestarts(ensemble, async (server) => {
    expect(await (await open(server)).ok(r.exists("/workers"))).toMatchObject({ numChildren: 0, cversion: 100_000 });
  });
});

test("a session whose ephemerals take longer to delete than a leader may be silent closes with no election", async () => {
  await using ensemble = await Ensemble.start({ size: 3 });
  const owner = await open(await ensemble.follower());
  // The paths are short, so that all of them fit into one step.
  const thousand = r.multi(times(1000, () => r.create("/w", "", { flags: 3 })));
  await pump(owner, 300, 2, () => thousand);
  const { lastZxid } = owner;
  expect(await owner.send(r.closeSession())).toMatchObject({ code: 0, zxid: lastZxid + 1n });
  for (const server of ensemble.servers) {
    const { value, zxid } = await (await open(server)).send(r.getChildren("/"));
    expect([value, zxid >> 32n]).toEqual([["zookeeper"], lastZxid >> 32n]);
  }
});

test("znodes nested 5,000 deep are counted, watched, restored and deleted", async () => {
  await using ensemble = await startProbed({ size: 3 });
  const wire = await open(await ensemble.follower());
  const at = (depth: number) => "/d".repeat(depth);
  await withstands(ensemble, async () => {
    await pump(wire, 5000, 100, (n) => r.create(at(n + 1)));
    await wire.ok(r.addWatch("/d", AddWatchMode.recursive));
    await wire.ok(r.setData(at(5000), "bottom"));
    expect(wire.takeEvents()).toMatchObject([{ path: at(5000) }]);
  });
  await afterRestarts(ensemble, async (server) => {
    const reader = await open(server);
    expect(await reader.ok(r.getAllChildrenNumber("/d"))).toBe(4999);
    expect(String((await reader.ok(r.getData(at(5000)))).data)).toBe("bottom");
  });
  await pump(await open(ensemble.servers[0]), 5000, 100, (n) => r.remove(at(5000 - n)));
});

/** Writes 200 nodes, kills the server, and flips a byte in the length of a record in the middle of its log. */
async function damage(server: ServerProcess, byte: number): Promise<{ file: string; offset: number; sound: Buffer }> {
  const wire = await open(server);
  await wire.ok(r.create(`/${byte}`));
  await pump(wire, 200, 1, (n) => r.create(`/${byte}/node-${n}-`, `value-${byte}-${n}-`));
  await server.kill();
  const marker = `value-${byte}-100-`;
  const file = filesOf(server, ".log").find((name) => readFileSync(name).includes(marker)) as string;
  const sound = readFileSync(file);
  const offset = sound.lastIndexOf("ZREC", sound.indexOf(marker));
  const damaged = Buffer.from(sound);
  damaged[offset + 4 + byte] ^= 0xff;
  writeFileSync(file, damaged);
  return { file, offset, sound };
}

test("alone, a server with a flipped byte in a record's length refuses to start, and harms nothing", async () => {
  await using ensemble = await Ensemble.start({ settings: { preAllocSize: 1024 } });
  const [server] = ensemble.servers;
  for (const byte of [0, 1, 2, 3]) {
    const { file, offset, sound } = await damage(server, byte);
    const damaged = readFileSync(file);
    for (const _ of ["first start", "second start"]) expect(await server.start().exited()).toBeGreaterThan(0);
    expect(server.log()).toContain(`${file} is damaged at offset ${offset}`);
    expect(readFileSync(file).equals(damaged)).toBe(true);
    writeFileSync(file, sound);
    await server.restart();
    expect(await (await open(server)).ok(r.getAllChildrenNumber(`/${byte}`))).toBe(200);
  }
});

test("in an ensemble, a server with a flipped byte in a record's length says so and refetches the data", async () => {
  await using ensemble = await Ensemble.start({ size: 3, settings: { preAllocSize: 1024 } });
  const victim = await ensemble.leader();
  const { file } = await damage(victim, 2);
  for (const _ of ["repair", "restart"]) {
    await victim.restart();
    expect(await (await open(victim)).ok(r.getAllChildrenNumber("/2"))).toBe(200);
  }
  await until(() => victim.log().includes(`${file} is damaged`));
});
