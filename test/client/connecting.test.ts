import dns from "node:dns/promises";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { dirname, join } from "node:path";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { parseConnectString } from "../../src/client/address.ts";
import { AbortError, BadArgumentsError, ConnectError, connect } from "../../src/client/index.ts";
import { Xid } from "../../src/protocol/codes.ts";
import { Writer } from "../../src/protocol/jute.ts";
import { freePort, HOST } from "../support/ports.ts";
import { until } from "../support/until.ts";

afterEach(() => vi.restoreAllMocks());

async function listen(onSocket: (socket: Socket) => void, port = 0): Promise<string> {
  const server = createServer((socket) => onSocket(socket.on("error", () => {}).resume()));
  await once(server.listen(port, HOST), "listening");
  onTestFinished(() => void server.close());
  return `${HOST}:${(server.address() as AddressInfo).port}`;
}

/** Grants a session, and answers each later request with the frame that `reply` makes from its xid. */
const scripted = (reply: (xid: number) => Writer) => (socket: Socket) => {
  const send = (frame: Writer) => socket.write(new Writer().buffer(frame.written()).written());
  socket.once("data", () => {
    send(new Writer().int(0).int(30_000).long(-2n).buffer(Buffer.alloc(16)));
    socket.on("data", (request) => send(reply(request.readInt32BE(4))));
  });
};
const noNode = (xid: number) => new Writer().int(xid).long(1n).int(-101);

test("connect strings are read as people type them", () => {
  expect(parseConnectString(" zk1 , zk_2.example:2182,[::1]:7,zk1,/a/b\r\n")).toEqual({
    servers: [
      { host: "zk1", port: 2181 },
      { host: "zk_2.example", port: 2182 },
      { host: "::1", port: 7 },
    ],
    chroot: "/a/b",
  });
  expect(parseConnectString("zk/").chroot).toBe("");
});

test.each([
  ["", "it names no server"],
  ["/app", "it names no server"],
  ["zk://a:2181", "it takes no scheme"],
  ["a:2181 b:2181", "use commas between hosts"],
  ["::1:2181", "brackets around IPv6"],
  ["a:65536", "must be a number from 1 to 65535"],
  ["a:", "must be a number from 1 to 65535"],
  ["2181", "did you mean localhost:2181?"],
  ["a/app/", "must not end with /"],
  ["a:2181/app,b:2181/app", "the chroot comes once, after the last server"],
  [undefined, "it must be a string"],
])("the connect string %j is refused: %s", async (text, fault) => {
  await expect(connect(text as string)).rejects.toThrow(fault);
});

test("bad options are refused", async () => {
  await expect(connect(HOST, { sessionTimeout: "5s" as never })).rejects.toThrow("sessionTimeout must be a whole");
  await expect(connect(HOST, { consistency: "strong" as never })).rejects.toThrow(BadArgumentsError);
});

test("connect gives up in time, and names each server's failure", async () => {
  const servers = {
    [`${HOST}:${await freePort()}`]: "connect ECONNREFUSED",
    [await listen((socket) => socket.end())]: "the server hung up at once",
    [await listen((socket) => socket.write("HTTP/1.1 400 Bad Request\r\n"))]: "the server does not speak",
    [await listen(() => {})]: "no answer",
  };
  const error = await connect(Object.keys(servers).join(), { connectTimeout: 2000 }).catch((error) => error);
  expect(error).toBeInstanceOf(ConnectError);
  for (const [address, failure] of Object.entries(servers)) expect(error.message).toContain(`${address} (${failure}`);
});

test("connect can be aborted", async () => {
  const options = { signal: AbortSignal.timeout(20), connectTimeout: Infinity };
  await expect(connect(await listen(() => {}), options)).rejects.toThrow(AbortError);
});

test("with no session yet, the client keeps trying and resolves names afresh (ZOOKEEPER-4921, 2184)", async () => {
  const port = (await listen(scripted(noNode))).split(":")[1];
  const started = performance.now();
  vi.spyOn(dns, "lookup").mockImplementation(async () => {
    if (performance.now() - started < 400) throw new Error("ENOTFOUND");
    return [{ address: HOST, family: 4 }] as never;
  });
  await using zk = await connect(`late.test:${port}`, { sessionTimeout: 200, connectTimeout: Infinity });
  expect([zk.state, zk.sessionId, zk.extensions]).toEqual(["connected", -2n, []]);
});

test("attempts back off", async () => {
  let attempts = 0;
  const address = await listen((socket) => socket.end(void attempts++));
  await expect(connect(address, { connectTimeout: 500 })).rejects.toThrow(ConnectError);
  expect(attempts).toBeLessThan(25);
});

test.each([
  ["is cut short", (xid: number) => new Writer().int(xid).long(1n).int(0).int(99)],
  ["answers another request", (xid: number) => noNode(xid + 1)],
])("a reply that %s costs the connection, not the process", async (_, bad) => {
  await using zk = await connect(await listen(scripted((xid) => (xid === 2 ? bad(xid) : noNode(xid)))));
  await expect(zk.getData("/a")).rejects.toMatchObject({ name: "ConnectionLossError", outcome: "unknown" });
});

test("watches are restored from the zxid at which a server last held them", async () => {
  const restoredFrom: bigint[] = [];
  let connections = 0n;
  const address = await listen((socket) => {
    const zxid = ++connections;
    scripted((xid) =>
      new Writer()
        .int(xid)
        .long(zxid)
        .int(xid > 0 ? -101 : 0),
    )(socket);
    socket.prependListener("data", (request: Buffer) => {
      if (request.readInt32BE(4) !== Xid.setWatches) return;
      if (restoredFrom.push(request.readBigInt64BE(12)) === 1) socket.destroy();
    });
  });
  await using zk = await connect(address);
  await zk.exists("/a", { watch() {} });
  zk.link.leaveServer();
  await until(() => restoredFrom.length === 2);
  await zk.exists("/b");
  zk.link.leaveServer();
  await until(() => restoredFrom.length === 3);
  expect(restoredFrom).toEqual([1n, 1n, 3n]);
});

test("stepping the wall clock expires nothing (ZOOKEEPER-1366)", async () => {
  await using zk = await connect(await listen(scripted(noNode)));
  const lease = zk.link.lease.signal;
  vi.spyOn(Date, "now").mockReturnValue(Date.now() + 86_400_000);
  zk.link.lease.check();
  expect([await zk.exists("/a"), lease.aborted]).toEqual([null, false]);
});

test("importing the client and the recipes loads none of the server, and no package", () => {
  const files = new Set(["src/client/index.ts", "src/recipes/index.ts"]);
  for (const file of files) {
    for (const [, target] of readFileSync(file, "utf8").matchAll(/^(?:import|export)(?! type)[^;]* from "(.+)";/gm)) {
      expect(target).toMatch(/^(\.|node:)/);
      if (target.startsWith(".")) files.add(join(dirname(file), target));
    }
  }
  expect(new Set([...files].map((file) => file.split("/", 2).join("/")))).toEqual(
    new Set(["src/client", "src/recipes", "src/protocol", "src/contracts", "src/base"]),
  );
});
