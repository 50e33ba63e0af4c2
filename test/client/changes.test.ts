import { describe, expect, test } from "vitest";
import { pageRequest } from "../../src/client/feed-source.ts";
import {
  ACL,
  type Change,
  type ChangeFeed,
  type Client,
  connect,
  HistoryLostError,
  Permission,
} from "../../src/client/index.ts";

import { Op } from "../../src/protocol/codes.ts";
import { Writer } from "../../src/protocol/jute.ts";
import { CachedTree } from "../../src/recipes/index.ts";
import { startEnsemble } from "../../src/testing/index.ts";
import { Ensemble } from "../support/ensemble.ts";
import { TcpProxy } from "../support/proxy.ts";
import { request } from "../support/requests.ts";
import { until } from "../support/until.ts";
import { Wire } from "../support/wire.ts";

const show = ({ type, path, data, last }: Change) => `${type} ${path}${data ? `=${data}` : ""}${last ? "" : " +"}`;

/** Reads on until a change passes the test, and leaves the feed open. */
async function readUntil(feed: ChangeFeed, isLast: (change: Change) => boolean): Promise<Change[]> {
  const changes: Change[] = [];
  for (const iterator = feed[Symbol.asyncIterator](); ; ) {
    const { value } = await iterator.next();
    if (value.type !== "progress" || isLast(value)) changes.push(value);
    if (isLast(value)) return changes;
  }
}
const atEnd = ({ path }: Change) => path.endsWith("/end");

describe("the change feed", () => {
  test("gives every kind of change below its path, from the moment of the call", async () => {
    await using ensemble = await startEnsemble({ size: 1, settings: { "znode.container.checkIntervalMs": 20 } });
    await using zk = await connect(`${ensemble.connectString}/app`);
    await using owner = await connect(`${ensemble.connectString}/app`);
    await zk.create("/sü");
    await using feed = zk.changes("/sü");
    await zk.create("/sü/a", "1");
    await zk.create("/süd");
    const stat = await zk.setData("/sü/a", "2");
    await zk.setData("/sü/a", "refused", { version: 9 }).catch(() => {});
    await zk.setACL("/sü/a", ACL.readOnly);
    await zk.multi([
      { op: "check", path: "/sü" },
      { op: "create", path: "/sü/box", container: true },
      { op: "delete", path: "/sü/a" },
      { op: "delete", path: "/süd" },
    ]);
    await owner.create("/sü/box/e", "", { ephemeral: true });
    await ensemble.expireSession(owner.sessionId);
    const changes = await readUntil(feed, (change) => show(change) === "deleted /sü/box");
    expect(changes.map(show)).toEqual([
      "created /sü/a=1",
      "dataChanged /sü/a=2",
      "aclChanged /sü/a",
      "created /sü/box= +",
      "deleted /sü/a",
      "created /sü/box/e=",
      "deleted /sü/box/e",
      "deleted /sü/box",
    ]);
    expect(changes[1]).toMatchObject({ version: 1, time: stat.mtime, zxid: stat.mzxid });
    expect(changes[3].zxid).toBe(changes[4].zxid);
  });

  test("misses and repeats nothing across failovers, a full restart and a new session", async () => {
    await using ensemble = await startEnsemble({ settings: { snapCount: 100 } });
    await using writer = await connect(ensemble.connectString);
    await using reader = await connect(ensemble.connectString);
    const { stat } = await writer.create2("/n");
    const reading = readUntil(reader.changes("/", { after: stat.czxid }), atEnd);
    const write = (count: number) => Promise.allSettled(Array.from({ length: count }, () => writer.setData("/n", "x")));
    for (let round = 0; round < 3; round++) {
      await write(200);
      await Promise.all([write(200), (await ensemble.leader()).restart()]);
    }
    await Promise.all(ensemble.servers.map((server) => server.stop()));
    await Promise.all(ensemble.servers.map((server) => server.start()));
    await writer.link.retry(undefined, () => writer.ensurePath("/end"));
    const changes = await reading;
    const { version } = (await writer.getData("/n")).stat;
    expect(version).toBeGreaterThan(200);
    expect(changes.slice(0, -1).map((change) => change.version)).toEqual(
      Array.from({ length: version }, (_, n) => n + 1),
    );

    await using later = await connect(ensemble.connectString);
    expect(await readUntil(later.changes("/", { after: changes[76].zxid }), atEnd)).toEqual(changes.slice(77));
  });

  test("starts from the subtree as of one zxid, while that is being changed", async () => {
    await using ensemble = await startEnsemble({ size: 1 });
    await using zk = await connect(ensemble.connectString);
    await using writer = await connect(ensemble.connectString);
    const folders = Array.from({ length: 30 }, (_, n) => `/t/${n}`);
    for (const folder of folders) await zk.create(`${folder}/0`, "0", { parents: true });
    let generation = 0;
    const advance = () => {
      const [old, next] = [generation, ++generation];
      return writer.multi(
        folders.flatMap((folder) => [
          { op: "delete", path: `${folder}/${old}` } as const,
          { op: "create", path: `${folder}/${next}`, data: `${next}` } as const,
        ]),
      );
    };
    await using feed = zk.changes("/t", { snapshot: true });
    let snapshot: Change[] | undefined;
    const loading = readUntil(feed, ({ last }) => last).then((changes) => (snapshot = changes));
    while (!snapshot) await advance();
    await advance();
    const leaves = (await loading).filter(({ data }) => data?.length);
    const frozen = Number(leaves[0].data);
    expect(frozen).toBeGreaterThan(0);
    expect(leaves.map(({ path }) => path).sort()).toEqual(folders.map((folder) => `${folder}/${frozen}`).sort());
    expect(new Set((await loading).map(({ zxid }) => zxid)).size).toBe(1);
    expect((await readUntil(feed, () => true)).map(show)).toEqual([`deleted /t/0/${frozen} +`]);
  });

  test("marks progress while it is quiet, and holds up no other call", async () => {
    await using ensemble = await startEnsemble({ size: 1 });
    await using zk = await connect(ensemble.connectString);
    await using feed = zk.changes("/quiet", { progressInterval: 50 });
    const waiting = readUntil(zk.changes("/quiet", { progressInterval: 60_000 }), () => true);
    const { stat } = await zk.create2("/elsewhere");
    expect((await readUntil(feed, ({ zxid }) => zxid >= stat.czxid)).map(show)).toEqual(["progress /quiet"]);
    await zk.create("/quiet");
    expect((await waiting).map(show)).toEqual(["created /quiet="]);
  });

  test("gives only what the reader could read then and can read now", async () => {
    await using ensemble = await startEnsemble({ size: 1 });
    await using ann = await connect(ensemble.connectString, { auth: [{ scheme: "digest", credentials: "ann:pw" }] });
    await using stranger = await connect(ensemble.connectString);
    const after = ann.lastZxid;
    await ann.create("/opened", "secret", { acl: ACL.creator });
    await ann.setData("/opened", "public");
    await ann.setACL("/opened", ACL.open);
    await ann.create("/closed", "was public");
    await ann.setACL("/closed", ACL.creator);
    await ann.create("/gone", "secret", { acl: ACL.creator });
    await ann.delete("/gone");
    await ann.create("/end");
    const read = async (zk: typeof ann) => (await readUntil(zk.changes("/", { after }), atEnd)).map(show);
    expect(await read(stranger)).toEqual(["aclChanged /opened", "created /end="]);
    expect(await read(ann)).toHaveLength(8);
  });

  test("judges each change of a multi by its node's long ACL, which the log holds once", async () => {
    await using ensemble = await startEnsemble({ size: 1 });
    await using ann = await connect(ensemble.connectString, { auth: [{ scheme: "digest", credentials: "ann:pw" }] });
    await using stranger = await connect(ensemble.connectString);
    const padding = { perms: Permission.read, scheme: "digest", id: `${"u".repeat(2000)}:x` };
    await ann.create("/closed", "", { acl: [...ACL.creator, padding] });
    await ann.create("/open", "", { acl: [...ACL.open, padding] });
    const after = ann.lastZxid;
    const paths = ["/closed", "/open"];
    await ann.multi([
      ...paths.map((path) => ({ op: "setData", path, data: "x" }) as const),
      ...paths.map((path) => ({ op: "delete", path }) as const),
    ]);
    await ann.create("/end");
    const read = async (zk: typeof ann) => (await readUntil(zk.changes("/", { after }), atEnd)).map(show);
    expect(await read(stranger)).toEqual(["dataChanged /open=x +", "deleted /open", "created /end="]);
    expect(await read(ann)).toHaveLength(5);
  });

  test("fetches history from another server, and names the oldest zxid when all lack it", async () => {
    const purging = { snapCount: 50, preAllocSize: 16, "autopurge.purgeInterval": 1, "zabra.logRetainBytes": 0 };
    await using ensemble = await Ensemble.start({ size: 3, settings: ({ id }) => (id === 3 ? {} : purging) });
    const [one, two, three] = ensemble.servers.map((server) => server.address);
    await using zk = await connect(one);
    await using atThree = await connect(three);
    const { stat } = await atThree.create2("/n");
    const firstFrom = (client: Client, after: bigint) =>
      readUntil(client.changes("/n", { after }), () => true).catch((error) => error);
    const error = await until(async () => {
      for (let n = 0; n < 60; n++) await zk.setData("/n", Buffer.alloc(1000));
      zk.updateServerList(`${one},${two}`);
      const result = await firstFrom(zk, stat.czxid);
      return result instanceof HistoryLostError && result;
    });
    expect(error.oldestZxid).toBeGreaterThan(stat.czxid);
    expect(error.message).toContain(`0x${error.oldestZxid.toString(16)}`);

    zk.updateServerList(ensemble.hosts);
    await using feed = zk.changes("/", { after: stat.czxid });
    const { version } = await zk.setData("/n", "");
    expect(await readUntil(feed, (change) => change.version === version)).toHaveLength(version);
    await zk.create("/end");
    expect([(await readUntil(feed, atEnd)).map(show), zk.server]).toEqual([["created /end="], one]);
  });

  test("refuses a zxid that the ensemble has not reached, and malformed requests", async () => {
    await using ensemble = await startEnsemble({ size: 1 });
    await using zk = await connect(ensemble.connectString);
    await expect(readUntil(zk.changes("/", { after: 1n << 60n }), atEnd)).rejects.toThrow("has not reached zxid");
    expect(() => zk.changes("/", { after: 5 as never })).toThrow("as a bigint");
    await using wire = await Wire.open(Number(ensemble.connectString.split(":")[1]));
    const { changes, listChildren } = Op;
    expect(await wire.code(request(changes, new Writer().string("/")))).toBe(-5);
    expect(await wire.code(request(changes, new Writer().string("a//").long(0n).int(0)))).toBe(-8);
    expect(await wire.code(request(listChildren, new Writer().string("/").int(7).int(1).bool(false)))).toBe(-8);
  });

  test("sends a slow reader one page at a time", async () => {
    await using ensemble = await startEnsemble({ size: 1 });
    await using zk = await connect(ensemble.connectString);
    await using writer = await connect(ensemble.connectString);
    await writer.create("/n");
    await using feed = zk.changes("/");
    const first = readUntil(feed, () => true);
    await zk.sync();
    for (let n = 0; n < 100; n++) await writer.setData("/n", Buffer.alloc(100_000));
    await writer.create("/end");
    await first;
    const { socket } = zk.link.connection as unknown as { socket: { bytesRead: number } };
    expect(socket.bytesRead).toBeLessThan(1_000_000);
    expect(await readUntil(feed, atEnd)).toHaveLength(100);
  });

  test("makes no pages for a connection that is not read, and bounds its open requests", async () => {
    await using ensemble = await startEnsemble({ size: 1 });
    await using proxy = await TcpProxy.start(Number(ensemble.connectString.split(":")[1]));
    await using zk = await connect(proxy.address);
    await using writer = await connect(ensemble.connectString);
    const { stat } = await writer.create2("/big", Buffer.alloc(1_000_000));
    const ask = (path: string, after: bigint) => zk.link.submit(pageRequest(zk.chroot, path, after, 60_000));
    proxy.freeze("down");
    // Answered at once, these would pass the 128 MiB at which the server hangs up.
    const pages = Array.from({ length: 160 }, () => ask("/big", stat.czxid - 1n).then(({ changes }) => changes.length));
    const behind = zk.create("/behind");
    await until(() => writer.exists("/behind"));
    for (let n = 0; n < 200; n++) await writer.setData("/behind", "commits go on");
    const late = zk.sync();
    await writer.sync();
    proxy.heal();
    expect(await Promise.all([behind, late, ...pages])).toEqual(["/behind", undefined, ...pages.map(() => 1)]);

    const waits = Array.from({ length: 6 }, () => ask(`/${"x".repeat(1_000_000)}`, zk.lastZxid));
    await expect(Promise.all(waits)).rejects.toMatchObject({ code: -127 });
  });

  test("ends with its client, and throws when it is aborted", async () => {
    await using ensemble = await startEnsemble({ size: 1 });
    await using zk = await connect(ensemble.connectString);
    const controller = new AbortController();
    const next = (feed: ChangeFeed) => feed[Symbol.asyncIterator]().next();
    const [aborted, ended] = [next(zk.changes("/", { signal: controller.signal })), next(zk.changes("/"))];
    controller.abort();
    await expect(aborted).rejects.toMatchObject({ name: "AbortError" });
    await zk.close();
    expect((await ended).done).toBe(true);
  });

  test("lets a cached tree see a multi whole, and a node that comes into view", async () => {
    await using ensemble = await startEnsemble({ size: 1 });
    await using zk = await connect(ensemble.connectString);
    await zk.create("/c/hidden", "", { parents: true, acl: [ACL.world(Permission.admin)] });
    await using cache = await CachedTree.open(zk, "/c");
    const sizes: number[] = [];
    cache.on("change", () => sizes.push(cache.children().size));
    await zk.multi(["/c/a", "/c/b"].map((path) => ({ op: "create", path })));
    await zk.setACL("/c/hidden", ACL.open);
    await until(() => cache.get("/c/hidden"));
    expect(sizes).toEqual([2, 2, 3]);
  });
});
