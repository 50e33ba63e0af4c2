import { expect, test } from "vitest";
import { Connection } from "../../src/frontend/connection.ts";
import { Code, Op } from "../../src/protocol/codes.ts";
import { Writer } from "../../src/protocol/jute.ts";
import { Splitter } from "../../src/protocol/splitter.ts";
import { Random } from "../support/random.ts";
import * as r from "../support/requests.ts";
import { CONNECT, framed, frameOf, InMemoryEnsemble } from "./in-memory.ts";

const PIECE_BYTES = 64 * 1024;

/** Names the Maps and Sets below `root` that hold a closed connection. */
function keepersOfClosed(root: object): string[] {
  const names = new Map<unknown, string>([[root, ""]]);
  const keepers: string[] = [];
  const isClosed = (item) => [item, item?.connection].some((one) => one instanceof Connection && !one.isOpen);
  for (const [object, name] of names) {
    const items = object instanceof Map ? [...object].flat() : object instanceof Set ? [...object] : undefined;
    if (items?.some(isClosed)) keepers.push(name);
    for (const [key, value] of Object.entries(items ?? object)) {
      const isWalked = typeof value === "object" && value && !ArrayBuffer.isView(value) && !names.has(value);
      if (isWalked) names.set(value, `${name}.${key}`);
    }
  }
  return keepers;
}

test.each([
  ["a failed login", r.addAuth("unknown", "x")],
  ["too many watches", r.setWatches(0n, { exists: Array.from({ length: 200 }, (_, at) => `/w${at}`) })],
  ["an unknown opcode", r.request(9999)],
])("a session that a busy server hangs up on for %s expires", (_, request) => {
  const ensemble = new InMemoryEnsemble(3, "zabra.maxWatches=100");
  const [replica] = ensemble.replicas;
  const caller = ensemble.session(replica);
  expect(ensemble.ask(caller, r.create("/lock", "", { flags: 1 }))).toBe(Code.Ok);
  caller.send(Buffer.concat([frameOf(request), frameOf(r.ping())]));
  ensemble.crowd(replica).settle();
  expect(caller.isOpen).toBe(false);
  ensemble.advance(35_000);
  expect(ensemble.ask(ensemble.session(replica), r.exists("/lock"))).toBe(Code.NoNode);
  expect(keepersOfClosed(replica.frontend)).toEqual([]);
});

test("the late answers to a silent client's feed requests do not keep its session alive", () => {
  const ensemble = new InMemoryEnsemble(3);
  const [replica] = ensemble.replicas;
  const [silent, writer] = [ensemble.session(replica, 6000), ensemble.session(replica)];
  expect(ensemble.ask(silent, r.create("/lock", "", { flags: 1 }))).toBe(Code.Ok);
  const paths = ["/a", "/b", "/c"];
  for (const path of paths) {
    silent.send(frameOf(r.request(Op.changes, new Writer().string(path).long(replica.database.zxid).int(60_000))));
  }
  for (const path of paths) ensemble.advance(4000).ask(writer, r.create(path));
  expect(ensemble.ask(writer, r.exists("/lock"))).toBe(Code.NoNode);
});

test("a session lives while the server takes its time over a login, and no longer", () => {
  const ensemble = new InMemoryEnsemble(1, "tickTime=1000");
  const [replica] = ensemble.replicas;
  const caller = ensemble.session(replica, 4000);
  const [{ login }] = replica.frontend.connections.all;
  login.addAuth = () => {};
  caller.send(frameOf(r.addAuth("digest", "user:secret")));
  ensemble.advance(9000);
  expect([caller.isOpen, replica.report().tree.sessions]).toEqual([true, 1]);
  ensemble.advance(7000);
  expect([caller.isOpen, replica.report().tree.sessions]).toEqual([false, 0]);
});

test("a session lives while a busy server reads its large request a piece in each turn", () => {
  const ensemble = new InMemoryEnsemble(1, "tickTime=1000");
  const [replica] = ensemble.replicas;
  const caller = ensemble.session(replica, 4000);
  const frame = frameOf(r.setData("/", Buffer.alloc(1_000_000)));
  for (let at = 0; at < frame.length; at += PIECE_BYTES) {
    caller.send(frame.subarray(at, at + PIECE_BYTES));
    ensemble.crowd(replica).settle().advance(500);
  }
  expect([caller.isOpen, caller.input.next()?.int()]).toEqual([true, 1]);
});

/** A client on a link that honours pauses, pushes back at random, and checks the order of its replies. */
class FitfulClient {
  isOpen = true;
  /** It has vanished, or sends something for which it is hung up on. */
  isDoomed = false;
  asked = 0;
  /** The answer to the connect request makes it 0. */
  answered = -1;
  private isPaused = false;
  private owesDrain = false;
  private unsent: Buffer;
  private readonly replies = new Splitter(2 ** 30);
  private readonly handler;

  constructor(
    replica,
    private readonly random: Random,
  ) {
    const requests = Array.from({ length: 8 }, () => this.someRequests()).flat();
    this.unsent = Buffer.concat([framed(CONNECT), ...requests.map((one) => frameOf({ ...one, xid: ++this.asked }))]);
    const end = () => Object.assign(this, { isOpen: false });
    const pause = () => Object.assign(this, { isPaused: true });
    const resume = () => Object.assign(this, { isPaused: false });
    const link = { address: "127.0.0.1", port: 1, end, destroy: end, pause, resume, send: (bytes) => this.take(bytes) };
    this.handler = replica.acceptClient(link, link);
  }

  act(): void {
    const { handler, random } = this;
    if (this.isOpen && random.below(2000) === 0) {
      Object.assign(this, { isOpen: false, isDoomed: true });
      handler.closed("it vanished");
    }
    if (this.isOpen && this.owesDrain && random.chance(25)) {
      this.owesDrain = false;
      handler.drained();
    }
    if (!this.isOpen || this.isPaused || this.unsent.length === 0 || random.chance(30)) return;
    const piece = this.unsent.subarray(0, random.chance(50) ? PIECE_BYTES : 1 + random.below(30_000));
    this.unsent = this.unsent.subarray(piece.length);
    handler.data(piece);
  }

  private someRequests() {
    const { random } = this;
    const small = [r.getData("/"), r.sync(), r.exists("/", true), r.create("/n", "", { flags: 2 })];
    return random.weighted(
      [6, () => [r.setData("/", Buffer.alloc(random.below(1_000_000)))]],
      [4, () => [r.setData("/", Buffer.alloc(PIECE_BYTES - random.below(40)))]],
      [4, () => [r.exists(`/${"x".repeat(70_000)}`)]],
      [4, () => [r.multiRead([r.exists("/")])]],
      [16, () => Array(random.pick([1, 1, 25])).fill(random.pick(small))],
      [1, () => Object.assign(this, { isDoomed: true }) && [r.request(9999)]],
    );
  }

  private take(chunks: Buffer[]): boolean {
    this.replies.push(Buffer.concat(chunks));
    for (let reply = this.replies.next(); reply; reply = this.replies.next()) {
      const xid = reply.int();
      if (xid >= 0) expect(xid).toBe(++this.answered);
    }
    this.owesDrain ||= this.random.chance(33);
    return !this.owesDrain;
  }
}

test.each([1, 2, 3, 4, 5, 6])(
  "seed %i: large and small requests are all answered, and leave nothing behind",
  (seed) => {
    const random = new Random(seed);
    const settings = [`zabra.memoryBudget=${400 * 2 ** 20}`, `globalOutstandingLimit=${seed % 3 ? 1000 : 3}`];
    const ensemble = new InMemoryEnsemble(seed % 2 ? 3 : 1, ...settings);
    const [replica] = ensemble.replicas;
    const { forwarder, largeRequests, pipelineParts, scheduler } = replica.frontend;
    const { waitingRequests } = pipelineParts;
    const accounts = () => [
      [waitingRequests.heldBytes, waitingRequests.queuedReads, largeRequests.freeBytes],
      [forwarder.largeBytes, forwarder.inFlightBytes, scheduler.stalled.size],
    ];
    // Others have nearly filled the queue of reads.
    if (seed > 3) waitingRequests.countReads(49_990);
    const before = accounts();
    const clients = Array.from({ length: 12 }, () => new FitfulClient(replica, random));
    const isWaiting = ({ isOpen, asked, answered }) => isOpen && answered < asked;
    for (let turn = 1; turn < 20_000 && clients.some(isWaiting); turn++) {
      if (random.chance(15)) ensemble.crowd(replica).deliver();
      for (const client of clients) client.act();
      ensemble.turn();
      if (turn % 50 === 0) ensemble.advance(50);
    }
    ensemble.advance(200);
    expect(clients.filter(isWaiting).length).toBe(0);
    expect(clients.filter(({ isOpen, isDoomed }) => !isOpen && !isDoomed).length).toBe(0);
    expect(accounts()).toEqual(before);
    expect(keepersOfClosed(replica.frontend)).toEqual([]);
  },
);
