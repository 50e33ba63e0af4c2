import { readdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Code, CreateFlag } from "../../../src/protocol/codes.ts";
import { contents, dump, logIn, run, zabra } from "../../migrate/operator.ts";
import { Ensemble } from "../../support/ensemble.ts";
import * as ask from "../../support/requests.ts";
import { type ServerProcess, ZOOKEEPER_3_8 } from "../../support/server-process.ts";
import { until } from "../../support/until.ts";
import { Wire } from "../../support/wire.ts";

const PRIVATE = [{ perms: 31, scheme: "auth", id: "" }];
const ROUNDS = [{ packing: "" }, { packing: "gz" }, { packing: "snappy" }, { packing: "", classPath: ZOOKEEPER_3_8 }];

/** One of everything that a tree can hold. */
async function furnish(wire: Wire, root: string): Promise<void> {
  await wire.ok(ask.create(root));
  const quota = `/zookeeper/quota${root}`;
  for (const request of [
    ask.create(quota),
    ask.create(`${quota}/zookeeper_limits`, "count=100000,bytes=-1"),
    ask.create(`${quota}/zookeeper_stats`, "count=0,bytes=0"),
    ask.create(`${root}/null`, null),
    ask.create2(`${root}/größe 値`, Buffer.from([0, 255, 128])),
    ask.create(`${root}/large`, Buffer.alloc(1_000_000, "large")),
    ask.create(`${root}/private`, "x", { acl: PRIVATE }),
    ask.setAcl(`${root}/null`, [...PRIVATE, { perms: 1, scheme: "ip", id: "10.0.0.0/8" }]),
    ask.create(`${root}/ephemeral`, "", { flags: CreateFlag.ephemeral }),
    ask.createContainer(`${root}/container`),
    ask.create(`${root}/container/child`),
    ask.createTTL(`${root}/ttl`, "", 3_600_000),
    ask.multi([ask.createTTL(`${root}/short-ttl`, "", 1), ask.create(`${root}/short-ttl/child`)]),
  ]) {
    await wire.ok(request);
  }
}

/** Pipelined, so that ZooKeeper's snapshots are taken in the midst of it. */
async function churn(wire: Wire, root: string, rounds: number): Promise<void> {
  const requests = Array.from({ length: rounds }, (_, round) => {
    const path = `${root}/churn-${round % 50}`;
    const acl = [...PRIVATE, { perms: 1, scheme: "ip", id: `10.0.${round >> 8}.${round & 255}` }];
    return [
      ask.multi([ask.remove(`${path}/child`), ask.remove(path)]),
      ask.multi([ask.create(path, `${round}`), ask.create(`${path}/child`, "", { acl })]),
      ask.multi([ask.create(`${root}/never`), ask.check(root, 12345)]),
      ask.create(`${root}/item-`, `${round}`, { flags: CreateFlag.persistentSequential }),
      ask.setData(root, `${round}`),
      ask.remove(`${root}/missing`),
    ];
  });
  await Promise.all(requests.flat().map((request) => wire.send(request)));
}

/** The server has just started on data that the other kind wrote. */
async function expectAllArrived(
  server: ServerProcess,
  tree: Awaited<ReturnType<typeof dump>>,
  old: Wire,
  root: string,
) {
  using resumed = await Wire.open(server.port, { ...old.session, lastZxid: old.lastZxid });
  expect(resumed.session.id).toBe(old.session.id);
  expect(await dump(server)).toEqual(tree);
  expect(await resumed.ok(ask.getEphemerals(`${root}/`))).toEqual([`${root}/ephemeral`]);
  const { stat } = tree[root];
  const { value, zxid } = await resumed.send(
    ask.create(`${root}/next-`, "", { flags: CreateFlag.persistentSequential }),
  );
  expect(Number(value.slice(-10))).toBe((stat.cversion + stat.numChildren) / 2);
  expect(zxid).toBeGreaterThan(old.lastZxid);
}

/** Clients see no mark on containers and TTL nodes, only that they go once they are empty. */
async function expectSwept(server: ServerProcess, root: string): Promise<void> {
  using wire = await logIn(server);
  for (const path of [`${root}/container`, `${root}/short-ttl`]) {
    await wire.ok(ask.remove(`${path}/child`));
    await until(async () => (await wire.code(ask.exists(path))) === Code.NoNode);
  }
  await wire.ok(ask.exists(`${root}/ttl`));
}

test("data goes from ZooKeeper to Zabra and back, with each kind of snapshot, after a kill or a stop", async () => {
  await using ensemble = await Ensemble.create({
    kind: "zookeeper",
    settings: (server) => ({ dataLogDir: join(server.home, "logs"), snapCount: 300, preAllocSize: 256 }),
    properties: { "zookeeper.extendedTypesEnabled": true, "znode.container.checkIntervalMs": 100 },
  });
  const [server] = ensemble.servers;
  const folders = [server.dataDir, join(server.home, "logs")].map((dir) => join(dir, "version-2"));
  const newest = server.classPath;
  let checkWayBack = async () => {};

  for (const [round, { packing, classPath = newest }] of ROUNDS.entries()) {
    const root = `/round-${round}`;
    server.kind = "zookeeper";
    server.classPath = classPath;
    server.properties["zookeeper.snapshot.compression.method"] = packing;
    // Java's digests depend on its locale.
    server.env = { LC_ALL: round === 1 ? "C" : "C.UTF-8" };
    await server.start().serving();
    await checkWayBack();
    using wire = await logIn(server);
    await furnish(wire, root);
    await furnish(wire, `${root}-back`);
    await churn(wire, root, 300);
    using closing = await logIn(server);
    await closing.ok(ask.create(`${root}/gone`, "", { flags: CreateFlag.ephemeral }));
    await closing.ok(ask.closeSession());
    const tree = await dump(server);
    await (round === 1 ? server.stop() : server.kill());
    expect(readdirSync(folders[0]).filter((name) => name.endsWith(packing)).length).toBeGreaterThan(1);
    const originals = folders.map(contents);

    server.kind = "zabra";
    if (round > 0) {
      expect(await server.start().exited()).toBe(1);
      expect(server.log().slice(-1000)).toContain("has two histories");
      const { status, err } = await run(["migrate", "--replace", server.configPath]);
      expect([status, /digest|Warning: .*logs end/.test(err)], err).toEqual([0, false]);
    }
    await server.start().serving();
    await expectAllArrived(server, tree, wire, root);
    await expectSwept(server, root);
    expect(folders.map(contents)).toEqual(originals);
    expect(server.log()).not.toMatch(/digest that ZooKeeper recorded/);

    using writer = await logIn(server);
    await churn(writer, `${root}-back`, 60);
    const changed = await dump(server);
    await (round === 1 ? server.kill() : server.stop());
    expect(await zabra("log", server.configPath, "--path", `${root}/gone`, "--type", "delete")).toContain(
      `session 0x${closing.session.id.toString(16)} delete ${root}/gone in=closeSession`,
    );
    for (const folder of folders) renameSync(folder, `${folder}.${round}`);
    await zabra("migrate", server.configPath, "--to-zookeeper", server.dataDir);
    wire.lastZxid = writer.lastZxid;
    checkWayBack = async () => {
      await expectAllArrived(server, changed, wire, `${root}-back`);
      await expectSwept(server, `${root}-back`);
    };
  }
  server.kind = "zookeeper";
  await server.start().serving();
  await checkWayBack();
});
