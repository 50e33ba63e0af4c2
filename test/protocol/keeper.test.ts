/** ClickHouse Keeper's operations, on the wire. They go to a follower, whose leader decides on the writes. */
import { expect, test } from "vitest";
import { Code, CreateFlag, Op, Permission } from "../../src/protocol/codes.ts";
import { ListFilter } from "../../src/protocol/keeper.ts";
import * as r from "../support/requests.ts";
import { allow, eventsOf, sharedServers } from "./fixture.ts";

const FLAGS = "/keeper/feature_flags";
const servers = sharedServers({ size: 3, settings: ({ id }) => ({ "zabra.announceKeeper": id === 1 }) });

async function begin(...names: string[]) {
  const wire = await servers.open({}, await servers.ensemble().follower());
  const top = await wire.ok(r.create("/test-", "", { flags: CreateFlag.persistentSequential }));
  for (const name of names) await wire.ok(r.create(`${top}/${name}`));
  return { wire, top };
}

const codesOf = (parts: r.PartResult[]) => parts.map(({ code }) => code);

test("only a server with the setting announces the five flags, and it has no node for them", async () => {
  const [announcing, silent] = await Promise.all(servers.ensemble().servers.map((server) => servers.open({}, server)));
  expect([...(await announcing.ok(r.getData(FLAGS))).data]).toEqual([0xf8, 0]);
  expect(String((await announcing.ok(r.getData("/keeper/api_version"))).data)).toBe("2");
  expect(await announcing.code(r.exists(FLAGS))).toBe(Code.NoNode);
  expect(await announcing.ok(r.getChildren("/"))).not.toContain("keeper");
  expect(await silent.code(r.getData(FLAGS))).toBe(Code.NoNode);
});

test("a failed part of a multiRead has Keeper's form only for a client that was given the flags", async () => {
  const wire = await servers.open();
  const read = r.multiRead([r.getData("/missing"), r.exists("/missing"), r.filteredList("/missing", 0), r.exists("/")]);
  const typesAndCodes = async () => (await wire.ok(read)).map(({ type, code }) => [type, code]);
  const failing = (...types: number[]) => [...types.map((type) => [type, Code.NoNode]), [Op.exists, Code.Ok]];
  expect(await typesAndCodes()).toEqual(failing(Op.error, Op.error, Op.error));
  await wire.ok(r.getData(FLAGS));
  expect(await typesAndCodes()).toEqual(failing(Op.getData, Op.exists, Op.getChildren2));
});

test("a filtered list tells ephemerals from the rest, alone and in a multiRead, and can watch", async () => {
  const { wire, top } = await begin("plain");
  await wire.ok(r.createContainer(`${top}/box`));
  await wire.ok(r.create(`${top}/mine`, "", { flags: CreateFlag.ephemeral }));
  const lists = await wire.ok(r.multiRead(Object.values(ListFilter).map((filter) => r.filteredList(top, filter))));
  expect(lists.map(({ value }) => value)).toEqual([["box", "mine", "plain"], ["box", "plain"], ["mine"]]);
  const listed = await wire.ok(r.filteredList(top, ListFilter.ephemeral, true));
  expect(listed).toMatchObject({ children: ["mine"], stat: { numChildren: 3 } });
  await wire.ok(r.remove(`${top}/plain`));
  expect(await eventsOf(wire)).toEqual([`childrenChanged ${top}`]);
  expect(await wire.code(r.filteredList(top, 3))).toBe(Code.MarshallingError);
});

test("children that a filter leaves out count towards the limit of a multiRead", async () => {
  const { wire, top } = await begin();
  await wire.ok(r.multi(Array.from({ length: 1000 }, (_, index) => r.create(`${top}/${index}`))));
  const parts = await wire.ok(r.multiRead(Array(9000).fill(r.filteredList(top, ListFilter.ephemeral))));
  expect([parts[8000].code, parts[8999].code]).toEqual([Code.Ok, Code.MarshallingError]);
});

test("checkNotExists passes for a missing node, or one at another version than it names", async () => {
  const { wire, top } = await begin("a");
  const checks = [r.checkNotExists(`${top}/b/c`), r.checkNotExists(`${top}/a`, 1), r.checkNotExists(`${top}/a`, 0)];
  expect(await Promise.all(checks.map((check) => wire.code(check)))).toEqual([Code.Ok, Code.Ok, Code.NodeExists]);
  const parts = await wire.ok(r.multi([r.create(`${top}/b`), r.checkNotExists(`${top}/b`), r.remove(`${top}/a`)]));
  expect(codesOf(parts)).toEqual([Code.Ok, Code.NodeExists, Code.RuntimeInconsistency]);
  expect(await wire.ok(r.getChildren(top))).toEqual(["a"]);
});

test("createIfNotExists leaves an existing node and its watches alone", async () => {
  const { wire, top } = await begin();
  expect(await wire.ok(r.createIfNotExists(`${top}/a`, "first"))).toBe(`${top}/a`);
  const before = await Promise.all([wire.ok(r.getData(`${top}/a`, true)), wire.ok(r.getChildren2(top, true))]);
  expect(await wire.ok(r.createIfNotExists(`${top}/a`, "second"))).toBe(`${top}/a`);
  expect(await Promise.all([wire.ok(r.getData(`${top}/a`)), wire.ok(r.getChildren2(top))])).toEqual(before);
  expect(await eventsOf(wire)).toEqual([]);
  expect(await wire.code(r.createIfNotExists(`${top}/b/c`))).toBe(Code.NoNode);
});

test("a multi has one result for each part, however many changes that made", async () => {
  const { wire, top } = await begin("a", "a/b", "a/b/c", "a/d");
  const parts = await wire.ok(
    r.multi([
      r.checkNotExists(`${top}/none`),
      r.create2(`${top}/a/é`),
      r.deleteRecursive(`${top}/a`),
      r.removeRecursive(`${top}/a`),
      r.createIfNotExists(top),
      r.createIfNotExists(`${top}/a`, "", { flags: CreateFlag.container }),
      r.setData(`${top}/a`, "x"),
      r.removeRecursive(`${top}/a`, 1),
      r.create(`${top}/z`),
    ]),
  );
  expect(parts.map(({ type, value }) => [type, value])).toMatchObject([
    [Op.checkNotExists, undefined],
    [Op.create2, { path: `${top}/a/é` }],
    [Op.deleteRecursive, 5],
    [Op.removeRecursive, undefined],
    [Op.createIfNotExists, top],
    [Op.createIfNotExists, `${top}/a`],
    [Op.setData, { version: 1 }],
    [Op.removeRecursive, undefined],
    [Op.create, `${top}/z`],
  ]);
  expect(await wire.ok(r.getChildren(top))).toEqual(["z"]);
});

test("removeRecursive takes all or nothing, fires watches, and frees a quota", async () => {
  const { wire, top } = await begin("a", "a/b");
  const quota = `/zookeeper/quota${top}`;
  for (const path of [quota, `${quota}/zookeeper_limits`, `${quota}/zookeeper_stats`]) await wire.ok(r.create(path));
  await wire.ok(r.create(`${top}/a/b/c`, "value", { flags: CreateFlag.ephemeral }));
  await wire.ok(r.addWatch(top, 1));
  expect(await wire.code(r.removeRecursive(`${top}/a`, 2))).toBe(Code.NotEmpty);
  const { code, zxid } = await wire.send(r.removeRecursive(`${top}/a`, 3));
  expect(code).toBe(Code.Ok);
  expect(wire.takeEvents()).toMatchObject(["a/b/c", "a/b", "a"].map((name) => ({ zxid, path: `${top}/${name}` })));
  expect(String((await wire.ok(r.getData(`${quota}/zookeeper_stats`))).data)).toBe("count=1,bytes=0");
  expect(await wire.code(r.closeSession())).toBe(Code.Ok);
});

test("removeRecursive spares the servers' nodes, and takes nothing that could not go one by one", async () => {
  const { wire, top } = await begin("a", "a/b");
  for (const path of ["/", "/zookeeper", "/zookeeper/quota", `${top}/`, "", null]) {
    expect(await wire.code(r.removeRecursive(path))).toBe(Code.BadArguments);
  }
  for (const lacking of [Permission.read, Permission.delete]) {
    await wire.ok(r.setAcl(`${top}/a`, allow(Permission.all - lacking)));
    expect(await wire.code(r.removeRecursive(top))).toBe(Code.NoAuth);
  }
  expect(await wire.code(r.removeRecursive(`${top}/a/b`))).toBe(Code.NoAuth);
  await wire.ok(r.setAcl(`${top}/a`, allow(Permission.admin)));
  expect(await wire.code(r.checkNotExists(`${top}/a/c`))).toBe(Code.NoAuth);
  expect(await wire.code(r.createIfNotExists(`${top}/a/b`))).toBe(Code.NoAuth);
  expect(await wire.ok(r.getAllChildrenNumber(top))).toBe(2);
});

test("deleteRecursive with a zxid spares a subtree that has a newer node, even one still in flight", async () => {
  const { wire, top } = await begin("a");
  const counted = wire.lastZxid;
  const [, created, refused] = await Promise.all(
    [r.remove(`${top}/a`), r.create(`${top}/a`), r.deleteRecursive(top, 2, counted)].map((each) =>
      wire.send<unknown>(each),
    ),
  );
  expect(refused.code).toBe(Code.BadVersion);
  expect(await wire.code(r.deleteRecursive(top, 2, created.zxid - 1n))).toBe(Code.BadVersion);
  expect(await wire.ok(r.deleteRecursive(top, 2, created.zxid))).toBe(2);
});
