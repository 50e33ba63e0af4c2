import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { createServer, type Server } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readEpochs } from "../../src/apache/folders.ts";
import { readLogTail } from "../../src/apache/log-tail.ts";
import { describeMove } from "../../src/cli/admin/move.ts";
import { loadConfig } from "../../src/config/config.ts";
import { Code } from "../../src/protocol/codes.ts";
import { DISCOVERY_PATH } from "../../src/protocol/extensions.ts";
import { NodeServer } from "../../src/server/server.ts";
import type { Beside } from "../../src/server/standby.ts";
import { writeWayBack } from "../../src/tools/export-to-zookeeper.ts";
import { liftFence } from "../../src/tools/fence.ts";
import { Ensemble } from "../support/ensemble.ts";
import { HOST } from "../support/ports.ts";
import { create, getChildren, getData, multi, removeRecursive } from "../support/requests.ts";
import type { ServerProcess } from "../support/server-process.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { until } from "../support/until.ts";
import { Wire } from "../support/wire.ts";
import { siteIn } from "./support.ts";
import { ToyLeader } from "./toy-leader.ts";
import { writeVersion2, ZooKeeperModel } from "./zookeeper-model.ts";

const EPOCH = 1n << 32n;
const FIRST_LOG = "log.100000001";

/** Three machines. The third has the toy leader, and on the others a socket stands for a running ZooKeeper. */
async function scene() {
  const ensemble = await Ensemble.create({ size: 3, settings: { preAllocSize: 64, "zabra.announceKeeper": true } });
  const model = new ZooKeeperModel();
  model.zxid = EPOCH;
  model.add("/copied");
  const leader = await new ToyLeader(model).listen(ensemble.servers[2].quorumPort);
  const zooKeepers = new Map<ServerProcess, Server>();
  const started: NodeServer[] = [];
  const start = async (machine: ServerProcess, beside?: Beside) => {
    const lines: string[] = [];
    const note = (line: string) => void lines.push(line);
    const config = loadConfig({ file: machine.configPath, isTrial: beside === "trial" });
    const server = new NodeServer(config, { debug: note, info: note, warn: note, error: note }, { beside });
    started.push(server);
    await server.start();
    const count = (text: string) => lines.filter((line) => line.includes(text)).length;
    return { server, count, logs: (text: string, times = 1) => until(() => count(text) >= times) };
  };
  return {
    machines: ensemble.servers,
    model,
    leader,
    start,
    async standBy(machine: ServerProcess) {
      writeVersion2(machine.dataDir, { currentEpoch: "1", acceptedEpoch: "1" });
      zooKeepers.set(machine, createServer().listen(machine.port, HOST));
      await once(zooKeepers.get(machine) as Server, "listening");
      const standby = await start(machine, "standby");
      await standby.logs("Standing by at zxid");
      return standby;
    },
    stopZooKeeper(machine: ServerProcess, files: Record<string, Buffer | string>) {
      writeVersion2(machine.dataDir, files);
      zooKeepers.get(machine)?.close();
    },
    async [Symbol.asyncDispose]() {
      leader[Symbol.dispose]();
      for (const socket of zooKeepers.values()) socket.close();
      const failures = await Promise.all(started.map((server) => server.stop()));
      await ensemble.close();
      expect(failures.filter((failure) => failure && failure.name !== "DataError")).toEqual([]);
    },
  };
}

async function namesAt({ port }: ServerProcess): Promise<string[]> {
  using wire = await Wire.open(port);
  return (await wire.ok(getChildren("/"))).filter((name) => name !== "zookeeper").sort();
}

test("a trial copies a fuzzy snapshot, takes nothing uncommitted, and remembers that its tree has differed", async () => {
  await using world = await scene();
  const { leader, model, machines } = world;
  const [machine] = machines;
  const writes = [
    () => model.add("/gone", "/é"),
    () => model.commit(() => model.delete("/gone")),
    () => model.add("/é/a"),
  ];
  leader.duringSnapshot = () => void writes.shift()?.();
  const trial = await world.start(machine, "trial");
  await trial.logs("On trial at zxid");
  expect(await namesAt(machine)).toEqual(["copied", "é"]);
  expect(leader.learnerIds.every((id) => id >= 2n ** 31n)).toBe(true);
  using wire = await Wire.open(machine.port);
  expect(String((await wire.ok(getData(DISCOVERY_PATH))).data)).not.toMatch(/quorumSync|keeperWrites|deleteRecursive/);
  expect(await wire.code(getData("/keeper/feature_flags"))).toBe(Code.NoNode);
  for (const write of [removeRecursive("/copied"), multi([removeRecursive("/copied")])]) {
    expect(await wire.code(write)).toBe(Code.Unimplemented);
  }
  expect(await machine.word("srvr")).toMatch(/Digests compared\/differed: [1-9]\d*\/0/);

  leader.hasQuorum = false;
  leader.hangUp();
  const before = model.zxid;
  model.add("/unsure");
  await until(() => leader.acks === 2);
  expect(trial.server.replica?.report().zxid).toBe(before);
  leader.hasQuorum = true;
  leader.hangUp();
  await trial.logs("On trial at zxid", 2);
  expect(leader.snapshots).toBe(1);

  Object.assign(model.nodes.get("/copied") as object, { data: Buffer.from("changed behind its back") });
  model.add("/next");
  leader.inform();
  await trial.logs("On trial at zxid", 3);
  expect([trial.count("tree differs from ZooKeeper's"), leader.snapshots]).toEqual([1, 2]);
  await trial.server.stop();
  await expect(world.start(machine)).rejects.toThrow("holds only a copy");
  await (await world.start(machine, "trial")).logs("On trial at zxid");
  using later = await Wire.open(machine.port);
  expect(String((await later.ok(getData("/copied"))).data)).toBe("changed behind its back");
  expect(await machine.word("srvr")).toMatch(/Digests compared\/differed: \d+\/1/);
  expect(leader.snapshots).toBe(2);
});

// Each side is a stopped ZooKeeper: how many of two further writes it has logged, and its currentEpoch. At equal rank the
// second server would lead.
test.each([
  { what: "writes that only one log has are kept", first: [2, 1], second: [0, 1], kept: ["x", "y"] },
  { what: "proposals that a later epoch has dropped stay dropped", first: [1, 2], second: [2, 1], kept: ["x"] },
  { what: "an epoch that was written before its history wins no tie", first: [2, 2], second: [1, 2], kept: ["x", "y"] },
])("when a quorum has changed over, $what", async ({ first, second, kept }) => {
  await using world = await scene();
  const { leader, model } = world;
  const machines = world.machines.slice(0, 2);
  const standbys = await Promise.all(machines.map((machine) => world.standBy(machine)));
  leader[Symbol.dispose]();
  const copied = model.zxid;
  model.add("/x", "/y");
  const stop = (machine: ServerProcess, [writes, epoch]: number[], acceptedEpoch: string) =>
    world.stopZooKeeper(machine, {
      [FIRST_LOG]: model.log(1n, copied + BigInt(writes)),
      currentEpoch: String(epoch),
      acceptedEpoch,
    });
  stop(machines[0], first, "2");
  await standbys[0].logs("Zabra has its ports");
  expect(readEpochs(machines[0].dataDir).isFenced).toBeUndefined();
  stop(machines[1], second, "9");

  for (const machine of machines) {
    await until(async () => /leader|follower/.test((await machine.mode()) ?? ""));
    expect(await namesAt(machine)).toEqual(["copied", ...kept]);
    const fence = join(machine.dataDir, "version-2", "currentEpoch");
    expect([Number(readFileSync(fence, "utf8")), statSync(fence).mode & 0o444]).toEqual([Number.NaN, 0o444]);
  }
  using wire = await Wire.open(machines[0].port);
  expect((await wire.send(create("/z"))).zxid >> 32n).toBeGreaterThan(9n);
  expect(String((await wire.ok(getData(DISCOVERY_PATH))).data)).toContain("quorumSync");
  expect(standbys.map(({ count }) => count("Taking a snapshot"))).toEqual([1, 1]);

  await standbys[1].server.stop();
  await liftFence(machines[1].dataDir);
  await expect(world.start(machines[1])).rejects.toThrow("the fence in currentEpoch has been lifted");
});

test("a standby whose ZooKeeper's log does not join its copy has no vote, and leaves no fence", async () => {
  await using world = await scene();
  const { leader, model, machines } = world;
  const standbys = await Promise.all(machines.slice(0, 2).map((machine) => world.standBy(machine)));
  leader[Symbol.dispose]();
  const copied = model.zxid;
  model.add("/x", "/y");
  world.stopZooKeeper(machines[0], { [FIRST_LOG]: model.log(1n, copied) });
  world.stopZooKeeper(machines[1], { [`log.${model.zxid.toString(16)}`]: model.log(model.zxid) });
  await until(async () => (await machines[1].word("srvr")).includes("it cannot take charge, since ZooKeeper's log"));
  expect(readEpochs(machines[1].dataDir)).toEqual({ currentEpoch: 1, acceptedEpoch: 1 });
  expect([standbys[1].count("Taking charge"), await machines[0].mode()]).toEqual([0, undefined]);
});

test("a standby whose voters are not ZooKeeper's takes no charge, and its copy is no way back", async () => {
  await using world = await scene();
  const { leader, machines } = world;
  const standbys = await Promise.all(machines.slice(0, 2).map((machine) => world.standBy(machine)));
  leader.voters = [1, 2, 3, 4, 5];
  leader.hangUp();
  for (const standby of standbys)
    await standby.logs("has the voters 1, 2, 3, and ZooKeeper's leader has 1, 2, 3, 4, 5");
  leader[Symbol.dispose]();
  for (const machine of machines.slice(0, 2)) world.stopZooKeeper(machine, {});
  for (const standby of standbys) await standby.logs("Zabra has its ports");
  await until(async () => (await machines[0].word("srvr")).includes("it cannot take charge, since its zoo.cfg"));
  expect(standbys.map(({ count }) => count("Taking charge"))).toEqual([0, 0]);
  await expect(writeWayBack(siteIn(machines[0].dataDir), { target: tempFolder() })).rejects.toThrow(
    "never took charge",
  );
});

test("a standby refuses folders that are not those of a ZooKeeper", async () => {
  await using world = await scene();
  await expect(world.start(world.machines[0], "standby")).rejects.toThrow("currentEpoch is missing");
});

test("a log is joined to a copy only where it shows that nothing lies between them", () => {
  const model = new ZooKeeperModel();
  model.zxid = EPOCH;
  model.add("/a", "/b", "/c");
  model.zxid = 2n * EPOCH;
  model.add("/d");
  const tail = (copied: bigint, files: Record<string, Buffer | string>, maxBytes = 1000) => {
    const dataDir = tempFolder();
    writeVersion2(dataDir, { currentEpoch: "2", ...files });
    return readLogTail({ dataDir, dataLogDir: dataDir }, copied, maxBytes).transactions.map(({ zxid }) => zxid);
  };
  const [whole, secondEpoch] = [{ [FIRST_LOG]: model.log() }, { "log.200000001": model.log(2n * EPOCH) }];
  expect(tail(EPOCH + 2n, whole)).toEqual([EPOCH + 3n, 2n * EPOCH + 1n]);
  expect(tail(2n * EPOCH + 5n, whole)).toEqual([]);
  expect(tail(EPOCH + 3n, { ...secondEpoch, "snapshot.100000003": "" })).toEqual([2n * EPOCH + 1n]);
  expect(() => tail(EPOCH + 2n, secondEpoch)).toThrow("after a gap");
  expect(() => tail(EPOCH + 2n, { ...whole, "snapshot.200000000": "" })).toThrow("does not lead up to");
  expect(() => tail(EPOCH + 5n, { [FIRST_LOG]: model.log(1n, EPOCH + 3n) })).toThrow("from there to epoch 2");
  expect(() => tail(EPOCH + 1n, whole, 100)).toThrow("over 100 bytes");
});

test("status names the next step of a move, and is silent where there is none", () => {
  const java = (name: string, role: string) => ({ name, role, version: role === "not serving" ? undefined : "3.9.6" });
  const zabra = (name: string, role: string) => ({ name, role, version: "3.9.5-zabra-1" });
  const before = [java("a", "leader"), java("b", "follower"), java("c", "follower")];
  expect([describeMove(before, 0), describeMove(before, undefined), describeMove([zabra("a", "leader")], 0)]).toEqual([
    [],
    [],
    [],
  ]);
  expect(describeMove(before, 2).at(-1)).toContain("start `zabra server --standby`");
  expect(describeMove(before, 3).at(-1)).toContain("stop ZooKeeper on b");
  const differed = { ...zabra("b", "observer"), standby: { kind: "standby", differences: 2 } };
  expect(describeMove([before[0], differed, before[2]], undefined).join("\n")).toMatch(
    /b: its tree has differed.*\n.*1 of 3.*\n.*on a/,
  );
  const ofFive = (moved: number) =>
    [..."abcde"].map((name, at) =>
      at === 0 ? java(name, "leader") : at <= moved ? zabra(name, "observer") : java(name, "follower"),
    );
  expect([0, 1, 2].map((moved) => describeMove(ofFive(moved), 5).at(-1)?.slice(-2))).toEqual(["b.", "c.", "a."]);
  expect(describeMove([java("a", "not serving"), zabra("b", "leader"), zabra("c", "follower")], undefined)).toEqual([
    "Moving to Zabra: 2 of 3 servers have changed over, and Zabra is in charge.",
    "Next: stop ZooKeeper on a.",
  ]);
});
