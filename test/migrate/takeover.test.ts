import { cpSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { zxidOf } from "../../src/protocol/zxid.ts";
import type { ServerFolders } from "../../src/tools/server-folders.ts";
import { takeOver } from "../../src/tools/takeover.ts";
import { loadZabra } from "../../src/tools/zabra/load.ts";
import { Ensemble } from "../support/ensemble.ts";
import { create } from "../support/requests.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { Wire } from "../support/wire.ts";
import { contents, namesAt, refused, run, zabra } from "./operator.ts";
import { modelState, siteIn, treeState } from "./support.ts";
import { writeVersion2, ZooKeeperModel } from "./zookeeper-model.ts";

const empty = new ZooKeeperModel().snapshot();
const model = new ZooKeeperModel().add("/a", "/b", "/c");
const PADDED_BYTES = 2000;
/** As ZooKeeper leaves it: its size never changes. */
const logUpTo = (last: bigint) => model.log(1n, last, PADDED_BYTES).subarray(0, PADDED_BYTES);
const alone = { standalone: true };

function stoppedZooKeeper(last = 3n): ServerFolders {
  const dir = tempFolder();
  writeVersion2(dir, { "snapshot.0": empty, "log.1": logUpTo(last), currentEpoch: "0", acceptedEpoch: "7" });
  return siteIn(dir);
}

/** Every change to Zabra's files fails from the given one on, as if the process had died there. */
function dyingAt(folders: ServerFolders, fatalStep: number): ServerFolders {
  let steps = 0;
  const mortal = <T extends object>(target: T): T =>
    new Proxy(target, {
      get(_, name) {
        const member = Reflect.get(target, name);
        if (typeof member !== "function") return member;
        return (...args: unknown[]) => {
          if (!/^(create|write|resize|sync|rename)$/.test(String(name))) return member.apply(target, args);
          const done = args.pop() as (error?: Error, file?: object) => void;
          if (++steps >= fatalStep) return void setImmediate(done, new Error("died"));
          return member.call(target, ...args, (error, file) => done(error, name === "create" ? mortal(file) : file));
        };
      },
    });
  return { ...folders, dataFolder: mortal(folders.dataFolder), logFolder: mortal(folders.logFolder) };
}

test("a takeover that is interrupted at any step starts again, and changes none of ZooKeeper's files", async () => {
  for (let step = 1; ; step++) {
    const folders = stoppedZooKeeper();
    const originals = contents(join(folders.dataDir, "version-2"));
    const first = await takeOver(dyingAt(folders, step), alone).catch((error) => error.message);
    const second = await takeOver(folders, alone);
    const { history, damage } = await loadZabra(folders);
    expect([treeState(history.tree), damage]).toEqual([modelState(model), undefined]);
    expect(history).toMatchObject({ zxid: 3n, acceptedEpoch: 7 });
    expect(contents(join(folders.dataDir, "version-2"))).toEqual(originals);
    expect(second.outcome).toBe(first === "died" ? "taken" : "done before");
    if (first === "died") continue;
    expect(step).toBeGreaterThan(15);
    break;
  }
});

test("a copy that Zabra has not used yet is taken again if ZooKeeper goes on writing", async () => {
  const folders = stoppedZooKeeper(2n);
  await takeOver(folders, alone);
  writeVersion2(folders.dataDir, { "log.1": logUpTo(3n) });
  await takeOver(folders, alone);
  expect(treeState((await loadZabra(folders)).history.tree)).toEqual(modelState(model));
});

test("a ZooKeeper that writes during the takeover is noticed", async () => {
  const folders = stoppedZooKeeper(2n);
  const progress = () => writeVersion2(folders.dataDir, { "log.1": logUpTo(3n) });
  await expect(takeOver(folders, { ...alone, progress })).rejects.toThrow("ZooKeeper is still running");
  expect(folders.dataFolder.list()).toEqual([]);
});

test("a snapshot without any log is taken, with a warning", async () => {
  const dir = tempFolder({ "version-2/snapshot.3": model.snapshot() });
  const warnings = [expect.stringContaining("Check that dataLogDir is right")];
  expect(await takeOver(siteIn(dir), alone)).toMatchObject({ history: { zxid: 3n, warnings } });
});

test("the loss of Zabra's folder does not bring ZooKeeper's old data back", async () => {
  const { dataDir } = stoppedZooKeeper();
  await takeOver(siteIn(dataDir), alone);
  rmSync(join(dataDir, "zabra"), { recursive: true });
  await expect(takeOver(siteIn(dataDir), alone)).rejects.toThrow("as old as the takeover");
});

test("once Zabra has written, it refuses to serve after any sign that ZooKeeper ran, until told which counts", async () => {
  await using ensemble = await Ensemble.create();
  const [server] = ensemble.servers;
  const files = { "snapshot.0": empty, "log.1": logUpTo(2n), currentEpoch: "1", acceptedEpoch: "1" };
  writeVersion2(server.dataDir, files);
  const dryRun = await run(["migrate", "--dry-run", server.configPath]);
  expect(dryRun.out).toBe(
    "Would take over 6 znodes (0 ephemeral) and 0 sessions at zxid 0x100000000. Nothing was written.\n",
  );
  expect(dryRun.err).toContain(`Reading ${join(server.dataDir, "version-2", "log.1")}`);
  expect(existsSync(join(server.dataDir, "zabra"))).toBe(false);

  await server.start().serving();
  using wire = await Wire.open(server.port, { lastZxid: zxidOf(1, 0) });
  await wire.ok(create("/new"));
  expect(await refused("migrate", "--replace", server.configPath)).toContain("A server runs on");
  await server.kill();

  const copy = () => {
    const dir = tempFolder();
    cpSync(server.dataDir, dir, { recursive: true, filter: (path) => !path.includes("zabra.lock") });
    return siteIn(dir);
  };
  const signs = [{ "log.1": logUpTo(3n) }, { "log.3": model.log(3n) }, { "snapshot.2": "" }, { acceptedEpoch: "2" }];
  for (const sign of signs) {
    const folders = copy();
    writeVersion2(folders.dataDir, sign);
    await expect(takeOver(folders, alone)).rejects.toThrow("has two histories");
  }
  const tidied = copy();
  rmSync(join(tidied.dataDir, "version-2", "log.1"));
  expect(await takeOver(tidied, alone)).toEqual({ outcome: "done before" });

  writeVersion2(server.dataDir, signs[0]);
  expect(await server.start().exited()).toBe(1);
  expect(server.log()).toContain("log.1 has changed");
  const [, kept] = /kept in (\S+)\./.exec(await zabra("migrate", "--replace", server.configPath)) ?? [];
  expect(await zabra("log", kept, "--type", "create")).toContain("create /new");
  await server.start().serving();
  expect(await namesAt(server)).toEqual(["a", "b", "c"]);
});
