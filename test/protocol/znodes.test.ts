import { describe, expect, test } from "vitest";
import { Code, CreateFlag, MAX_TTL_MS, Op, Permission } from "../../src/protocol/codes.ts";
import { OPEN_ACL, READ_ONLY_ACL } from "../../src/protocol/records.ts";
import * as r from "../support/requests.ts";
import { until } from "../support/until.ts";
import { allow, eventsOf, sharedServers } from "./fixture.ts";

const { open, begin } = sharedServers({
  properties: { "zookeeper.extendedTypesEnabled": true, "znode.container.checkIntervalMs": 50 },
});
const ANN = "ann:7RJfAeIvrl4zdj6sS2fXrQHDvHM=";

test("a new tree holds the system nodes, which cannot be deleted", async () => {
  const wire = await open();
  expect(await wire.ok(r.getChildren2("/zookeeper"))).toMatchObject({
    children: ["config", "quota"],
    stat: { czxid: 0n, ctime: 0, cversion: -2, dataLength: 0 },
  });
  expect((await wire.ok(r.getAcl("/zookeeper/config"))).acl).toEqual(READ_ONLY_ACL);
  for (const path of ["/", "/zookeeper", "/zookeeper/quota", "/zookeeper/config"]) {
    expect(await wire.code(r.remove(path))).toBe(Code.BadArguments);
  }
  expect(await wire.code(r.reconfig({ leaving: "1" }))).toBe(Code.ReconfigDisabled);
});

test("of several faults in a request, the one that ZooKeeper checks first is reported", async () => {
  const { wire, top } = await begin();
  const [locked, ephemeral] = [`${top}/locked`, `${top}/ephemeral`];
  await wire.ok(r.multi([r.create(locked), r.create(`${locked}/child`), r.create(ephemeral, "", { flags: 1 })]));
  await wire.ok(r.setAcl(locked, allow(0)));
  const cases: [r.Request, number][] = [
    [r.create("/missing/a", "", { flags: 7, acl: [] }), Code.BadArguments],
    [r.createTTL("/missing/a", "", MAX_TTL_MS + 1, { acl: [] }), Code.BadArguments],
    [r.create("relative", "", { acl: [] }), Code.BadArguments],
    [r.create("/missing/a", "", { acl: [] }), Code.InvalidACL],
    [r.create(`${top}//a`), Code.NoNode],
    [r.create(`${locked}/..`), Code.NoAuth],
    [r.create(`${locked}/child`), Code.NoAuth],
    [r.create(`${top}/😀`), Code.BadArguments],
    [r.create(`${ephemeral}/a`), Code.NoChildrenForEphemerals],
    [r.create(null), Code.MarshallingError],
    [r.remove(`${top}/`), Code.NoNode],
    [r.remove(`${locked}/missing`), Code.NoAuth],
    [r.remove(top, -2), Code.BadVersion],
    [r.remove(top), Code.NotEmpty],
    [r.setData(null, ""), Code.BadArguments],
    [r.setData(`${top}/`, ""), Code.BadArguments],
    [r.setData(locked, "", 5), Code.NoAuth],
    [r.setAcl("/missing", []), Code.InvalidACL],
    [r.setAcl(locked, OPEN_ACL, 5), Code.NoAuth],
    [r.getData(`${top}/`), Code.NoNode],
    [r.getData(""), Code.Ok],
    [r.exists(`${top}\0`), Code.BadArguments],
    [r.exists(locked), Code.NoAuth],
    [r.getAcl(locked), Code.NoAuth],
  ];
  expect(await Promise.all(cases.map(([request]) => wire.code(request)))).toEqual(cases.map(([, code]) => code));
});

describe("nodes", () => {
  test("sequence numbers count the children ever created, and cversion counts deletions too", async () => {
    const { wire, top } = await begin();
    await wire.ok(r.multi([r.create(`${top}/a`), r.create(`${top}/b`), r.remove(`${top}/a`)]));
    expect(await wire.ok(r.create(`${top}/`, "", { flags: 2 }))).toBe(`${top}/0000000002`);
    expect(await wire.ok(r.exists(top))).toMatchObject({ cversion: 4, numChildren: 2, pzxid: wire.lastZxid });
    await wire.ok(r.create(`${top}/0000000004`));
    for (const _ of [1, 2]) expect(await wire.code(r.create(`${top}/`, "", { flags: 2 }))).toBe(Code.NodeExists);
  });

  test("null and empty data stay distinct", async () => {
    const { wire, top } = await begin();
    expect((await wire.ok(r.getData(top))).data).toEqual(Buffer.alloc(0));
    await wire.ok(r.setData(top, null));
    expect(await wire.ok(r.getData(top))).toMatchObject({ data: null, stat: { dataLength: 0, version: 1 } });
  });

  test("the sweep takes emptied containers and outlived TTL nodes, and leaves the others", async () => {
    const { wire, top } = await begin();
    const made = [r.createContainer(`${top}/emptied`), r.createContainer(`${top}/unused`)];
    made.push(r.createTTL(`${top}/young`, "", 3_600_000));
    for (const request of made) expect((await wire.ok(request)).stat.ephemeralOwner).toBe(0n);
    await wire.ok(r.multi([r.createTTL(`${top}/parent`, "", 1), r.create(`${top}/parent/child`)]));
    await wire.ok(r.exists(`${top}/emptied`, true));
    await wire.ok(r.multi([r.create(`${top}/emptied/child`), r.remove(`${top}/emptied/child`)]));
    await wire.ok(r.createTTL(`${top}/old-`, "", 1, { flags: CreateFlag.ttlSequential }));
    await until(async () => (await wire.ok(r.exists(top))).numChildren === 3);
    expect(await wire.ok(r.getChildren(top))).toEqual(["parent", "unused", "young"]);
    expect(await eventsOf(wire)).toEqual([`deleted ${top}/emptied`]);
  });

  test("getEphemerals lists the caller's own by string prefix", async () => {
    const { wire, top } = await begin();
    for (const name of ["a", "ab", "b"]) await wire.ok(r.create(`${top}/${name}`, "", { flags: 1 }));
    const other = await open();
    await other.ok(r.remove(`${top}/b`));
    expect(await wire.ok(r.getEphemerals(`${top}/a`))).toEqual([`${top}/a`, `${top}/ab`]);
    expect(await wire.ok(r.getEphemerals(null))).toHaveLength(2);
    expect(await other.ok(r.getEphemerals("/"))).toEqual([]);
  });
});

describe("multi", () => {
  test("parts see each other and share a zxid, and create2 returns its Stat", async () => {
    const { wire, top } = await begin();
    const path = `${top}/a`;
    const { value, zxid } = await wire.send(r.multi([r.create2(path), r.setData(path, "x", 0), r.check(path, 1)]));
    expect(value).toMatchObject([
      { type: Op.create2, value: { path, stat: { czxid: zxid, version: 0 } } },
      { type: Op.setData, value: { mzxid: zxid, version: 1 } },
      { type: Op.check, code: 0 },
    ]);
  });

  test("a failure is told part by part, and leaves no trace", async () => {
    const { wire, top } = await begin();
    const before = await wire.ok(r.getChildren2(top, true));
    const results = await wire.ok(r.multi([r.create(`${top}/a`), r.check(top, 9), r.remove(top)]));
    const codes = [Code.Ok, Code.BadVersion, Code.RuntimeInconsistency];
    expect(results).toEqual(codes.map((code) => ({ type: Op.error, code, value: code })));
    expect(await wire.ok(r.getChildren2(top))).toEqual(before);
    expect(await eventsOf(wire)).toEqual([]);
  });

  test("a part that does not belong in it fails the whole request", async () => {
    const { wire, top } = await begin();
    for (const odd of [
      r.setAcl(top, OPEN_ACL),
      r.getData(top),
      r.create(`${top}/b`, "", { flags: 7 }),
      r.create(null),
    ]) {
      expect(await wire.code(r.multi([r.create(`${top}/a`), odd]))).toBe(Code.MarshallingError);
      expect(await wire.code(r.multi([r.create(top), odd]))).toBe(Code.MarshallingError);
    }
    expect(await wire.ok(r.getChildren(top))).toEqual([]);
    expect(await wire.ok(r.create(`${top}/a`, "", { flags: 2 }))).toBe(`${top}/a0000000000`);
    await wire.ok(r.create(`${top}/a`));
  });

  test("the parts of a multiRead fail alone and set no watches", async () => {
    const { wire, top } = await begin();
    const results = await wire.ok(r.multiRead([r.getData("/missing"), r.getChildren(top, true)]));
    expect(results).toMatchObject([{ code: Code.NoNode }, { type: Op.getChildren, value: [] }]);
    await wire.ok(r.create(`${top}/a`));
    expect(await eventsOf(wire)).toEqual([]);
  });
});

describe("ACLs", () => {
  test("auth expands to the logins after duplicates are dropped, and hashes need ADMIN", async () => {
    const { wire, top } = await begin();
    const acl = [...allow(31, "auth", ""), ...allow(31, "digest", ANN), ...allow(1), ...allow(1)];
    expect(await wire.code(r.setAcl(top, acl))).toBe(Code.InvalidACL);
    await wire.ok(r.addAuth("digest", "ann:secret"));
    await wire.ok(r.setAcl(top, acl));
    const ids = async (asker: typeof wire) => (await asker.ok(r.getAcl(top))).acl.map(({ id }) => id);
    expect(await ids(wire)).toEqual([ANN, ANN, "anyone"]);
    expect(await ids(await open())).toEqual(["ann:x", "ann:x", "anyone"]);
    expect(await wire.ok(r.whoAmI())).toContainEqual({ scheme: "digest", id: "ann" });
  });

  test("ip ids take IPv4 and IPv6, with a prefix length", async () => {
    const { wire, top } = await begin();
    const setIp = (id: string) => wire.code(r.setAcl(top, [...allow(1, "ip", id), ...allow(Permission.admin)]));
    for (const id of ["localhost", "127.0.0.1/33", "::1/129"]) expect(await setIp(id)).toBe(Code.InvalidACL);
    expect(await setIp("2001:db8::/32")).toBe(Code.Ok);
    expect(await wire.code(r.getData(top))).toBe(Code.NoAuth);
    expect(await setIp("127.0.0.0/8")).toBe(Code.Ok);
    expect(await wire.code(r.getData(top))).toBe(Code.Ok);
  });

  test("a new ACL governs the writes pipelined behind it, unlike on ZooKeeper", async () => {
    const { wire, top } = await begin();
    const pipelined = [r.setAcl(top, READ_ONLY_ACL), r.setData(top, "x"), r.create(`${top}/a`)];
    expect(await Promise.all(pipelined.map((write) => wire.code(write)))).toEqual([0, Code.NoAuth, Code.NoAuth]);
  });
});
