import * as zabra from "../../../src/client/index.ts";
import { Op } from "../../../src/protocol/codes.ts";
import type { SceneTest } from "../scene.ts";

const { ACL, Permission } = zabra;
const EXTENSIONS = [
  "changes",
  "control",
  "deleteRecursive",
  "keeperReads",
  "keeperWrites",
  "listChildren",
  "quorumSync",
];

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

export function operations(test: SceneTest): void {
  test("values go in as strings or bytes and come out as bytes", async (scene, expect) => {
    const zk = await scene.client();
    const bytes = Uint8Array.from({ length: 256 }, (_, index) => index);
    expect(await zk.create("/text", "grüß")).toBe("/text");
    await zk.create("/bytes", bytes.subarray(3));
    await zk.create("/null", null);
    const { data, stat } = await zk.getData("/text");
    expect(data).toEqual(Buffer.from("grüß"));
    expect(stat).toMatchObject({ version: 0, dataLength: 6, ephemeralOwner: 0n, mzxid: stat.czxid });
    expect((await zk.getData("/bytes")).data).toEqual(Buffer.from(bytes.subarray(3)));
    expect((await zk.getData("/null")).data).toEqual(Buffer.alloc(0));
    expect((await zk.setData("/text", "1", { version: 0 })).version).toBe(1);
    expect(zk.lastZxid).toBeGreaterThan(stat.czxid);
    await zk.delete("/text", { version: 1 });
    expect(await zk.exists("/text")).toBeNull();
    await expect(zk.create("/number", 1 as never)).rejects.toThrow("a value must be a string or bytes, not number");
  });

  test("every kind of node, and every listing", async (scene, expect) => {
    const zk = await scene.client();
    await zk.create("/p");
    expect(await zk.create("/p/", "", { sequential: true })).toBe("/p/0000000000");
    expect(await zk.create("/p/e-", "", { sequential: true, ephemeral: true })).toBe("/p/e-0000000001");
    expect(await zk.create("/p/t-", "", { sequential: true, ttl: 600_000 })).toBe("/p/t-0000000002");
    expect(await zk.create("/p/box", "", { container: true })).toBe("/p/box");
    const made = await zk.create2("/p/box/mine", "x", { ephemeral: true });
    expect(made).toMatchObject({ path: "/p/box/mine", stat: { ephemeralOwner: zk.sessionId, dataLength: 1 } });
    expect((await zk.getChildren("/p")).sort()).toEqual(["0000000000", "box", "e-0000000001", "t-0000000002"]);
    expect(await zk.getChildren2("/p/box")).toMatchObject({ children: ["mine"], stat: { numChildren: 1 } });
    expect(await zk.getAllChildrenNumber("/")).toBe(6);
    expect((await zk.getEphemerals()).sort()).toEqual(["/p/box/mine", "/p/e-0000000001"]);
    expect(await zk.getEphemerals("/p/e")).toEqual(["/p/e-0000000001"]);
    await zk.sync("/p");
    expect((await zk.getConfig()).data.toString()).toContain("server.3=");
    await expect(zk.reconfig({ leaving: [3] })).rejects.toMatchObject({ code: -123, outcome: "refused" });
    await expect(zk.create("/x", "", { ephemeral: true, ttl: 5 })).rejects.toThrow(zabra.BadArgumentsError);
  });

  test("a refusal is a class with a code and a path", async (scene, expect) => {
    const zk = await scene.client();
    await zk.create("/a/e", "", { parents: true, ephemeral: true });
    const refusals = [
      [() => zk.getData("/none"), zabra.NoNodeError, -101, "/none"],
      [() => zk.create("/a"), zabra.NodeExistsError, -110, "/a"],
      [() => zk.delete("/a"), zabra.NotEmptyError, -111, "/a"],
      [() => zk.setData("/a", "", { version: 7 }), zabra.BadVersionError, -103, "/a"],
      [() => zk.create("/a/e/x"), zabra.NoChildrenForEphemeralsError, -108, "/a/e/x"],
      [() => zk.create("/b", "", { acl: ACL.creator }), zabra.InvalidACLError, -114, "/b"],
      [() => zk.getData("a"), zabra.BadArgumentsError, -8, "a"],
    ] as const;
    for (const [call, Class, code, path] of refusals) {
      const error = await call().catch((error) => error);
      expect(error).toBeInstanceOf(Class);
      expect(error).toMatchObject({ name: Class.name, code, path, outcome: "refused" });
    }
    const positional = [
      zk.setData("/a", "", 7 as never),
      zk.delete("/a/e", 7 as never),
      zk.create("/b", "", ACL.readOnly as never),
      zk.getData("/a", (() => {}) as never),
    ];
    await Promise.all(positional.map((call) => expect(call).rejects.toThrow("options go in an object")));
    await expect(zk.delete("/a/")).rejects.toThrow('"/a/": not a valid path: it must not end with /');
    await expect(zk.setData("/a", "", { version: Number.NaN })).rejects.toThrow("version must be a whole number");
  });

  test("the largest request passes, and one byte more is refused unsent", async (scene, expect) => {
    const zk = await scene.client();
    await zk.create("/big");
    const largest = 0xfffff - 20 - `${scene.chroot}/big`.length;
    await zk.setData("/big", Buffer.alloc(largest, 1));
    const refusal = zk.setData("/big", Buffer.alloc(largest + 1));
    await expect(refusal).rejects.toThrow(zabra.RequestTooLargeError);
    await expect(refusal).rejects.toThrow("takes 1048576 bytes, and the limit is 1048575");
    expect((await zk.getData("/big")).data.equals(Buffer.alloc(largest, 1))).toBe(true);
  });

  test("multi gives each part's result, or names the part that failed", async (scene, expect) => {
    const zk = await scene.client();
    const results = await zk.multi([
      { op: "create", path: "/m", container: true },
      { op: "create", path: "/m/n-", data: "x", sequential: true },
      { op: "create", path: "/m/t", ttl: 600_000 },
      { op: "setData", path: "/m", data: "y" },
      { op: "check", path: "/m", version: 1 },
      { op: "delete", path: "/m/t" },
    ]);
    expect(results).toMatchObject(["/m", "/m/n-0000000000", "/m/t", { version: 1 }, undefined, undefined]);
    const failed = zk.multi([
      { op: "create", path: "/m/no" },
      { op: "check", path: "/m", version: 0 },
      { op: "delete", path: "/m/no" },
    ]);
    await expect(failed).rejects.toMatchObject({ name: "BadVersionError", index: 1, path: "/m" });
    const reads = await zk.multiRead([
      { op: "getData", path: "/m/no" },
      { op: "getData", path: "/m" },
      { op: "getChildren", path: "/m" },
    ]);
    expect(reads).toMatchObject([{ name: "NoNodeError" }, { data: Buffer.from("y") }, ["n-0000000000"]]);
    await expect(zk.multi([{ op: "getData", path: "/m" } as never])).rejects.toThrow(zabra.BadArgumentsError);
  });

  test("digest logins and ACLs", async (scene, expect) => {
    const ann = await scene.client({ auth: [{ scheme: "digest", credentials: "ann:pw" }] });
    const other = await scene.client();
    await ann.create("/secret", "x", { acl: ACL.creator });
    expect((await ann.getACL("/secret")).acl).toEqual([ACL.digest("ann", "pw")]);
    expect(await ann.whoAmI()).toContainEqual({ scheme: "digest", id: "ann" });
    await expect(other.getData("/secret")).rejects.toThrow(zabra.NoAuthError);
    await ann.setACL("/secret", [ACL.auth(), ACL.ip("127.0.0.0/8", Permission.read)], { version: 0 });
    await other.getData("/secret");
    await expect(other.setData("/secret", "")).rejects.toThrow(zabra.NoAuthError);
    await other.addAuth("digest", "ann:pw");
    await other.setData("/secret", "");
    const unknown = scene.client({ auth: [{ scheme: "unheard-of", credentials: "x" }] });
    await expect(unknown).rejects.toThrow(zabra.AuthFailedError);
  });

  test("pipelined calls settle in the order made, whatever their results", async (scene, expect) => {
    const zk = await scene.client({ consistency: "local" });
    const calls = [
      (n: number) => zk.create(`/n${n}`),
      (n: number) => zk.getData(`/n${n - 1}`),
      () => zk.getData("/none"),
      () => zk.exists("/none", { watch() {} }),
      () => zk.getChildren("/", { consistency: "linearizable" }),
      () => zk.multi([{ op: "check", path: "/none" }]),
    ];
    const settled: number[] = [];
    const order = Array.from({ length: 600 }, (_, n) => n);
    await Promise.all(
      order.map((n) =>
        calls[n % 6](n).then(
          () => settled.push(n),
          () => settled.push(n),
        ),
      ),
    );
    expect(settled).toEqual(order);
    expect(await zk.getAllChildrenNumber("/")).toBe(100);
  });

  test("an aborted call says whether it was sent", async (scene, expect) => {
    const zk = await scene.client();
    const early = zk.create("/early", "", { signal: AbortSignal.abort("why") });
    await expect(early).rejects.toMatchObject({ name: "AbortError", outcome: "refused", cause: "why" });
    const controller = new AbortController();
    const late = zk.create("/late", "", { signal: controller.signal });
    controller.abort();
    await expect(late).rejects.toMatchObject({ name: "AbortError", outcome: "unknown", path: "/late" });
    expect(await zk.getChildren("/")).toEqual(["late"]);
  });

  test("a chroot is made by the first create, not by reading", async (scene, expect) => {
    const inside = await scene.client({}, `${scene.ensemble.hosts}${scene.chroot}/a/b`);
    const outside = await scene.client();
    expect(await inside.exists("/")).toBeNull();
    expect(await outside.exists("/")).toBeNull();
    expect(await Promise.all([inside.create("/x"), inside.create("/", "", { sequential: true })])).toEqual([
      "/x",
      "/0000000001",
    ]);
    expect(await outside.getAllChildrenNumber("/a/b")).toBe(2);
  });

  test("subtrees are listed, walked and deleted", async (scene, expect) => {
    const zk = await scene.client();
    const names = Array.from({ length: 1200 }, (_, n) => `c${n}`);
    await zk.ensurePath("/t/wide");
    await zk.multi(names.map((name) => ({ op: "create", path: `/t/wide/${name}`, data: name })));
    await zk.create("/t/wide/c7/deep/er", "leaf", { parents: true });
    const listed = await collect(zk.listChildren("/t/wide", { data: true }));
    expect(listed.map(({ name }) => name).sort()).toEqual(names.toSorted());
    expect(listed.every(({ name, path, data }) => `${data}` === name && path === `/t/wide/${name}`)).toBe(true);
    const walked = (await collect(zk.walk("/t"))).map(({ path }) => path);
    expect(walked).toHaveLength(1204);
    expect(walked.slice(walked.indexOf("/t/wide/c7")).slice(1, 3)).toEqual(["/t/wide/c7/deep", "/t/wide/c7/deep/er"]);
    await expect(collect(zk.listChildren("/none"))).rejects.toThrow(zabra.NoNodeError);

    await zk.create("/t/hidden", "", { acl: [ACL.world(Permission.write)] });
    await expect(collect(zk.walk("/t"))).rejects.toMatchObject({ name: "NoAuthError", path: "/t/hidden" });
    await zk.ensurePath("/t/hidden");
    const denied: string[] = [];
    expect(await collect(zk.walk("/t", { onDenied: (path) => denied.push(path) }))).toHaveLength(1204);
    expect(denied).toEqual(["/t/hidden"]);

    expect(await zk.deleteAll("/t")).toBe(1205);
    expect(await zk.deleteAll("/t")).toBe(0);
  });

  test("a listing gives each lasting child once, through deletions and a lost connection", async (scene, expect) => {
    const { zk, faults } = await scene.faultyClient();
    const names = Array.from({ length: 3500 }, (_, n) => `${n}`);
    await zk.multi(["", ...names].map((name) => ({ op: "create", path: `/p${name && "/"}${name}` })));
    const doomed = names.filter((name) => Number(name) > 2000 && Number(name) < 2600);
    const given: string[] = [];
    for await (const { name } of zk.listChildren("/p", { data: true })) {
      given.push(name);
      if (given.length === 1) await zk.multi(doomed.map((name) => ({ op: "delete", path: `/p/${name}` })));
      if (given.length === 1500) await scene.offline(zk, faults, () => {});
    }
    expect(new Set(given).size).toBe(given.length);
    expect(new Set([...given, ...doomed])).toEqual(new Set(names));
  });

  test("extensions are discovered, and a missing feed is an error", async (scene, expect) => {
    const zk = await scene.client();
    expect(zk.extensions).toEqual(scene.kind === "zabra" ? EXTENSIONS : []);
    if (scene.kind === "zookeeper") await expect(collect(zk.changes("/"))).rejects.toThrow(zabra.UnimplementedError);
    expect(await zk.exists("/")).toBeNull();
  });

  test("Keeper's operations work on Zabra, and are not even sent to ZooKeeper", async (scene, expect) => {
    const zk = await scene.client();
    await zk.create("/k/plain", "", { parents: true });
    await zk.create("/k/mine", "", { ephemeral: true });
    const watched = [];
    const calls = [
      zk.getChildren("/k", { only: "ephemeral", watch: (event) => watched.push(event.path) }),
      zk.getChildren2("/k", { only: "persistent" }),
      zk.multiRead([
        { op: "exists", path: "/k" },
        { op: "exists", path: "/none" },
        { op: "getChildren", path: "/k", only: "persistent" },
      ]),
      zk.createIfNotExists("/k/plain", "other"),
      zk.getText("/k/plain"),
      zk.multi([
        { op: "checkNotExists", path: "/k/new" },
        { op: "createIfNotExists", path: "/k/new" },
        { op: "deleteRecursive", path: "/k/plain" },
      ]),
      zk.multi([{ op: "checkNotExists", path: "/k/new" }]),
      zk.deleteRecursive("/k", { limit: 2 }),
      zk.deleteRecursive("/k", { asOf: zk.lastZxid }),
      zk.deleteRecursive("/k"),
    ];
    const results = await Promise.all(calls.map((call) => call.catch((error) => error.name)));
    if (scene.kind === "zookeeper") {
      expect(results).toMatchObject(calls.map((_, index) => (index === 4 ? { text: "" } : "UnimplementedError")));
      return;
    }
    expect(results).toMatchObject([
      ["mine"],
      { children: ["plain"], stat: { numChildren: 2 } },
      [{ numChildren: 2 }, null, ["plain"]],
      undefined,
      { text: "" },
      [undefined, undefined, 1],
      "NodeExistsError",
      "NotEmptyError",
      "BadVersionError",
      3,
    ]);
    expect(watched).toEqual(["/k"]);
    await expect(zk.deleteRecursive("/")).rejects.toThrow(zabra.BadArgumentsError);
    await expect(zk.getChildren("/", { only: "all" as never })).rejects.toThrow(zabra.BadArgumentsError);
  });

  test("concurrent updates lose nothing", async (scene, expect) => {
    const clients = await Promise.all([scene.client(), scene.client(), scene.client()]);
    await clients[0].create("/count", "0");
    await Promise.all(clients.map((zk) => zk.sync()));
    await Promise.all(
      [...clients, ...clients].map((zk) => zk.update("/count", ({ data }) => String(Number(data) + 1))),
    );
    expect(`${(await clients[0].getData("/count")).data}`).toBe("6");
  });

  test("linearizable reads share a barrier: sync where it needs a quorum, else an empty write", async (scene, expect) => {
    const { zk, faults } = await scene.faultyClient({ consistency: "linearizable" });
    const writer = await scene.client();
    await writer.create("/v");
    for (let round = 0; round < 20; round++) {
      await writer.setData("/v", String(round));
      faults.ops.length = 0;
      const reads = await Promise.all([zk.getData("/v"), zk.getData("/v")]);
      expect(reads.map(({ data }) => Number(data))).toEqual([round, round]);
      expect(faults.ops).toEqual([scene.kind === "zabra" ? Op.sync : Op.multi, Op.getData, Op.getData]);
    }
  });
}
