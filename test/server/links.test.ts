import { randomBytes } from "node:crypto";
import dns from "node:dns";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { buffer } from "node:stream/consumers";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { Discarder } from "../../src/host/discarder.ts";
import { Guard } from "../../src/host/guard.ts";
import { Listener, READ_AHEAD_BYTES } from "../../src/host/listener.ts";
import { PeerDialer } from "../../src/host/peer-dialer.ts";
import { SocketLink } from "../../src/host/socket-link.ts";
import { Sockets } from "../../src/host/sockets.ts";
import { freePort, HOST } from "../support/ports.ts";
import { until } from "../support/until.ts";
import { stubNames } from "./stub-names.ts";

const MEGABYTE = Buffer.alloc(2 ** 20, 7);

afterEach(() => {
  vi.restoreAllMocks();
  vi.useRealTimers();
});

const newHandler = () => ({ data: vi.fn(), drained: vi.fn(), closed: vi.fn() });
const failingGuard = () => new Guard((error) => expect.unreachable(error.message));

async function listening() {
  const server = createServer({ allowHalfOpen: true, highWaterMark: READ_AHEAD_BYTES }).listen(0, HOST);
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return { server, port: server.address().port };
}

async function linked(guard = failingGuard(), discarder = new Discarder()) {
  const { server, port } = await listening();
  const other = connect({ port, host: HOST, allowHalfOpen: true }).on("error", () => {});
  const [socket] = await once(server, "connection");
  const link = new SocketLink(guard, discarder);
  const handler = newHandler();
  link.attach({ socket });
  link.reportTo(handler);
  onTestFinished(() => void [socket.destroy(), other.destroy()]);
  return { link, handler, other, socket };
}

describe("a link", () => {
  test("says true only when the memory may be reused", async () => {
    const { link, handler, other } = await linked();
    const piece = Buffer.alloc(50_000);
    let pieces = 0;
    while (link.send([piece.fill(pieces++).subarray(0, 9), piece.subarray(9)])) expect(pieces).toBeLessThan(1000);
    expect(pieces).toBeGreaterThan(1);
    expect(link.send([Buffer.from("last")])).toBe(false);
    expect(handler.drained).not.toHaveBeenCalled();

    handler.drained.mockImplementation(() => link.end());
    const expected = Array.from({ length: pieces }, (_, index) => Buffer.alloc(piece.length, index));
    expect((await buffer(other)).equals(Buffer.concat([...expected, Buffer.from("last")]))).toBe(true);
    expect(handler.drained).toHaveBeenCalledTimes(1);
    expect(handler.closed).not.toHaveBeenCalled();
  });

  test("tells of a slow reader's progress, and keeps the order to the end", async () => {
    const { link, handler, other } = await linked();
    const progressed = vi.fn(() => progressed.mock.calls.length === 5 && link.end());
    link.reportTo({ ...handler, progressed });
    const pieces = Array.from({ length: 40 }, (_, index) => Buffer.alloc(MEGABYTE.length, index));
    for (const piece of pieces) link.send([piece]);
    expect(progressed).not.toHaveBeenCalled();
    expect((await buffer(other)).equals(Buffer.concat(pieces))).toBe(true);
    expect(progressed).toHaveBeenCalledTimes(5);
    expect(handler.drained).not.toHaveBeenCalled();
  });

  test("answers in full a client that has closed its half", async () => {
    const { link, handler, other } = await linked();
    let left = 24;
    const pump = () => {
      while (left > 0 && left-- && link.send([MEGABYTE]));
    };
    handler.data.mockImplementation(pump);
    handler.drained.mockImplementation(pump);
    other.end("dump");
    expect((await buffer(other)).length).toBe(24 * MEGABYTE.length);
    expect(handler.closed.mock.calls).toEqual([["the other end hung up"]]);
  });

  test("does not linger for ever on a client that never reads", async () => {
    const { link, socket } = await linked();
    while (link.send([MEGABYTE]));
    vi.useFakeTimers({ toFake: ["setTimeout"] });
    link.end();
    expect(socket.destroyed).toBe(false);
    vi.advanceTimersByTime(10_000);
    expect(socket.destroyed).toBe(true);
  });

  test.each([
    ["paused", (link) => link.pause()],
    ["reading", () => {}],
  ])("discards a little in each turn after a herd was hung up on while %s, and loses no reply", async (_, prepare) => {
    const discarder = new Discarder();
    const herd = await Promise.all(Array.from({ length: 300 }, () => linked(failingGuard(), discarder)));
    for (const { link, other } of herd) {
      prepare(link);
      other.end(MEGABYTE);
    }
    for (const { link } of herd) {
      link.send([Buffer.from("last")]);
      link.end();
    }
    let [read, mostInOneTurn] = [0, 0];
    while (herd.some(({ socket }) => !socket.closed)) {
      await nextTurn();
      const total = herd.reduce((sum, { socket }) => sum + socket.bytesRead, 0);
      mostInOneTurn = Math.max(mostInOneTurn, total - read);
      read = total;
    }
    expect(read).toBe(herd.length * MEGABYTE.length);
    expect(mostInOneTurn).toBeLessThan(50 * MEGABYTE.length);
    for (const { other } of herd) expect(String(await buffer(other))).toBe("last");
  });

  test("holds input back while paused, and never calls back from resume", async () => {
    const { link, handler, other, socket } = await linked();
    link.pause();
    other.write("abc");
    await until(() => socket.readableLength > 0);
    link.resume();
    expect(handler.data).not.toHaveBeenCalled();
    await until(() => handler.data.mock.calls.join() === "abc");
  });

  test("reads no further piece once paused, and delivers each byte once", async () => {
    const { link, handler, other, socket } = await linked();
    const sent = randomBytes(2 * MEGABYTE.length);
    const pieces: Buffer[] = [];
    handler.data.mockImplementation((piece) => pieces.push(piece) && link.pause());
    other.end(sent);
    let pausesWithoutRead = 0;
    while (handler.closed.mock.calls.length === 0) {
      await sleep(1);
      const received = pieces.reduce((sum, { length }) => sum + length, 0);
      if (received < sent.length && socket.bytesRead === received) pausesWithoutRead++;
      link.resume();
    }
    expect(Buffer.concat(pieces).equals(sent)).toBe(true);
    expect(pausesWithoutRead).toBeGreaterThan(10);
  });

  test("stops the server when the core throws, and calls the core no more", async () => {
    const failed = vi.fn();
    const { handler, other, socket } = await linked(new Guard(failed));
    handler.data.mockImplementation(() => JSON.parse("{"));
    other.write("a");
    await until(() => failed.mock.calls.length);
    other.resetAndDestroy();
    await until(() => socket.closed);
    expect(failed.mock.calls).toEqual([[expect.any(SyntaxError)]]);
    expect(handler.closed).not.toHaveBeenCalled();
  });
});

describe("dialling", () => {
  function dial(hosts: string[], port: number, timeout = 20_000) {
    const sockets = new Sockets();
    const dialler = new PeerDialer(failingGuard(), sockets, { dialPeer: async (socket) => ({ socket }) }, timeout);
    onTestFinished(() => sockets.close(0));
    const handler = newHandler();
    const addresses = hosts.map((host) => ({ host, quorumPort: port, electionPort: port }));
    return { link: dialler.dial({ id: 1, role: "participant", addresses }, "quorum", handler), handler };
  }

  test("delivers what was sent before the link was up, and is not held up by a silent address", async () => {
    const { server, port } = await listening();
    vi.spyOn(dns.promises, "lookup").mockReturnValue(new Promise(() => {}));
    const { link, handler } = dial(["silent.test", HOST], port);
    expect(link.send([Buffer.from("hel"), Buffer.from("lo")])).toBe(false);
    handler.drained.mockImplementation(() => link.end());
    const [socket] = await once(server, "connection");
    expect(String(await buffer(socket))).toBe("hello");
  });

  test("looks a name up afresh each time", async () => {
    const { server, port } = await listening();
    const names = stubNames();
    const { handler } = dial(["peer.test"], port);
    await until(() => handler.closed.mock.calls.join().includes("ENOTFOUND"));
    names.set("peer.test", HOST);
    dial(["peer.test"], port);
    await once(server, "connection");
  });

  test("reports a refusal, and gives up on silence", async () => {
    const port = await freePort();
    const refused = dial([HOST], port).handler;
    await until(() => refused.closed.mock.calls.join().includes("ECONNREFUSED"));
    vi.spyOn(dns.promises, "lookup").mockReturnValue(new Promise(() => {}));
    const silent = dial(["mute.test"], port, 20).handler;
    await until(() => silent.closed.mock.calls.join() === "no answer within 20 ms");
  });
});

describe("listening", () => {
  function listener(host: string, port: number) {
    const log = { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() };
    const accept = (socket) => socket.end("hi");
    const made = new Listener({ address: { host, port }, purpose: "clients", backlog: 5, log, accept });
    onTestFinished(() => made.close());
    return { made, log };
  }
  const greeting = (port: number, host: string) => buffer(connect(port, host)).then(String, () => "");

  test("a port in use is an error at the start", async () => {
    const { port } = await listening();
    await expect(listener(HOST, port).made.open(true)).rejects.toThrow(
      `clients on ${HOST}:${port}: the port is in use`,
    );
  });

  test("a name that resolves late is bound, and followed to a new address", async () => {
    vi.useFakeTimers({ toFake: ["setTimeout"] });
    const names = stubNames();
    const port = await freePort();
    const { made, log } = listener("self.test", port);
    await made.open(true);
    expect(log.warn.mock.calls.join()).toContain("the name does not resolve. Retrying.");
    for (const ip of [HOST, "127.0.0.2"]) {
      names.set("self.test", ip);
      await until(() => vi.runOnlyPendingTimers() && log.info.mock.lastCall?.[0].includes(ip));
      expect(await greeting(port, ip)).toBe("hi");
    }
    expect(await greeting(port, HOST)).toBe("");
  });
});
