/** The work of one turn is bounded, whatever clients send. Time here is only what the work is charged, never the wall's. */
import { afterEach, expect, test, vi } from "vitest";
import { Connection } from "../../src/frontend/connection.ts";
import { Output } from "../../src/frontend/outbox.ts";
import { WatchTable } from "../../src/frontend/watch-table.ts";
import { AddWatchMode, Code, Permission, WatcherType, Xid } from "../../src/protocol/codes.ts";
import { Writer } from "../../src/protocol/jute.ts";
import { readStat } from "../../src/protocol/records.ts";
import { ExpiryPace } from "../../src/sequencer/expiry-pace.ts";
import { Nodes } from "../../src/tree/nodes.ts";
import { Preparer } from "../../src/tree/prepare.ts";
import { History } from "../../src/zab/history.ts";
import { PeerLink } from "../../src/zab/peer-link.ts";
import { Random } from "../support/random.ts";
import * as r from "../support/requests.ts";
import { type Caller, framed, frameOf, InMemoryEnsemble } from "./in-memory.ts";

const MIB = 2 ** 20;
const times = <T>(count: number, make: (index: number) => T) => Array.from({ length: count }, (_, at) => make(at));
const restores: (() => void)[] = [];

afterEach(() => {
  for (const restore of restores.splice(0)) restore();
});

function around({ prototype }, method: string, before: (...parameters) => void): void {
  const real = prototype[method];
  prototype[method] = function (...parameters) {
    before(...parameters);
    return real.apply(this, parameters);
  };
  restores.push(() => Object.assign(prototype, { [method]: real }));
}

class Storm extends InMemoryEnsemble {
  /** Milliseconds that have been charged, and the most in one turn. */
  spent = 0;
  longestTurn = 0;

  constructor(size = 1, ...settings: string[]) {
    super(size, "maxClientCnxns=0", ...settings);
  }

  open(): Caller {
    return this.session(this.replicas[0]);
  }

  charge(owner, method: string, ms: number): void {
    const { clock } = this.replicas[0].host;
    const { now } = clock;
    clock.now = () => now() + this.spent;
    around(owner, method, () => {
      this.spent += ms;
    });
  }

  override turn(): boolean {
    const before = this.spent;
    const wasBusy = super.turn();
    this.longestTurn = Math.max(this.longestTurn ?? 0, this.spent - before || 0);
    return wasBusy;
  }

  override settle(): this {
    while (this.turn());
    return this;
  }

  /** The charged time that a small read waits for its answer. */
  waitFor(polite: Caller): number {
    const before = this.spent;
    polite.send(frameOf(r.exists("/")));
    while (!polite.input.next()) expect(this.turn()).toBe(true);
    return this.spent - before;
  }
}

/** Takes all that has come: an event's path, or "reply". */
function received(caller: Caller): string[] {
  const items: string[] = [];
  for (let frame = caller.input.next(); frame; frame = caller.input.next()) {
    const isEvent = frame.int() === Xid.event;
    if (isEvent) frame.skip(20);
    items.push(isEvent ? (frame.string() as string) : "reply");
  }
  return items;
}

function ownerOf(storm: Storm, prefix: string, count: number): Caller {
  const owner = storm.open();
  for (let from = 0; from < count; from += 50) {
    expect(storm.ask(owner, r.multi(times(50, (at) => r.create(`${prefix}${from + at}`, "", { flags: 1 }))))).toBe(0);
  }
  return owner;
}

test("a herd that restores its watches takes turns, and a small request passes it", () => {
  const storm = new Storm();
  const [polite, ...herd] = times(61, () => storm.open());
  storm.charge(WatchTable, "add", 0.01);
  const request = frameOf(r.setWatches(0n, { exists: times(500, (index) => `/missing-${index}`) }));
  for (const caller of herd) caller.send(request);
  expect(storm.waitFor(polite)).toBeLessThan(60);
  storm.settle();
  expect(storm.replicas[0].report().clients.watches).toBe(30_000);
  expect(storm.longestTurn).toBeLessThan(40);
});

test.each([
  ["alone", []],
  ["between two writes", [r.setData("/", "")]],
])("a herd that lists many children %s takes turns", (_, writes) => {
  const storm = new Storm();
  const [polite, ...herd] = times(61, () => storm.open());
  storm.ask(polite, r.multi(times(2500, (index) => r.create(`/${index}`))));
  storm.charge(Nodes, "writeName", 0.002);
  for (const caller of herd) caller.send(...[...writes, r.getChildren("/"), ...writes].map(frameOf));
  expect(storm.waitFor(polite)).toBeLessThan(60);
  storm.settle();
  expect(herd.map((caller) => received(caller).length)).toEqual(herd.map(() => 1 + 2 * writes.length));
  expect(storm.longestTurn).toBeLessThan(40);
});

test("a small write has only a few of a herd's large ones ahead", () => {
  const storm = new Storm(3);
  const [polite, ...herd] = times(41, () => storm.open());
  const large = frameOf(r.setData("/", Buffer.alloc(900_000)));
  for (const caller of herd) caller.send(large);
  polite.send(frameOf(r.setData("/", "")));
  storm.settle();
  const versionOf = (caller: Caller) => {
    const reply = caller.input.next();
    reply.skip(16);
    return readStat(reply).version;
  };
  expect(versionOf(polite)).toBe(6);
  expect(herd.map(versionOf)).toEqual(times(40, (index) => index + (index < 5 ? 1 : 2)));
});

test.each([
  ["small", 0, 100_000],
  ["large", 100_000, 0],
])("a %s write is not starved by writes of the other kind", (_, ownBytes, theirBytes) => {
  const storm = new Storm(3, "globalOutstandingLimit=1");
  const [polite, ...herd] = times(11, () => storm.open());
  const theirs = frameOf(r.setData("/", Buffer.alloc(theirBytes)));
  for (const caller of herd) caller.send(theirs, theirs, theirs);
  polite.send(frameOf(r.setData("/", Buffer.alloc(ownBytes))));
  while (!polite.input.next()) expect(storm.turn()).toBe(true);
  expect(herd.flatMap(received).length).toBeLessThan(4);
});

test("a lone write waits for no round of a herd that pipelines", () => {
  const storm = new Storm(3, "globalOutstandingLimit=100");
  const [polite, ...herd] = times(21, () => storm.open());
  const write = frameOf(r.setData("/", Buffer.alloc(100)));
  for (const caller of herd) caller.send(Buffer.concat(times(200, () => write)));
  polite.send(write);
  while (!polite.input.next()) expect(storm.turn()).toBe(true);
  expect(herd.flatMap(received).length).toBeLessThanOrEqual(300);
});

test("only so many connections may hold input that has to wait, and a small request is never refused", () => {
  const storm = new Storm(3, "globalOutstandingLimit=1", `zabra.memoryBudget=${400 * MIB}`);
  Object.defineProperty(storm.replicas[0].database.tree, "usedBytes", { value: 400 * MIB });
  const write = frameOf(r.setData("/", Buffer.alloc(10_000)));
  const strike = () => {
    const [polite, ...herd] = times(31, () => storm.open());
    for (const caller of herd) caller.send(Buffer.concat([write, write, write]));
    polite.send(frameOf(r.setData("/", "")));
    storm.settle();
    return [polite, ...herd].map((caller) => received(caller).length).join("");
  };
  // The 4 MiB for input last for 25 of them, and are free again afterwards.
  const served = `1${"3".repeat(25)}00000`;
  expect([strike(), strike()]).toEqual([served, served]);
});

test("reads that queue behind writes are bounded for all connections together", () => {
  const storm = new Storm(3);
  const [replica] = storm.replicas;
  const requests = Buffer.concat([r.setData("/", ""), ...times(3000, () => r.exists("/"))].map(frameOf));
  const strike = () => {
    const herd = times(20, () => storm.open());
    for (const caller of herd) caller.send(requests);
    storm.turn();
    const queued = [...replica.frontend.reportConnections()].slice(-20).map(({ queued }) => queued);
    expect(queued).toEqual([...times(16, () => 3001), 2001, 16, 16, 16]);
    return herd;
  };
  strike();
  for (const connection of replica.frontend.connections.all) replica.frontend.connections.close(connection);
  const herd = strike();
  storm.settle();
  expect(herd.map((caller) => received(caller).length)).toEqual(times(20, () => 3001));
});

test("the rest of a large request is not read in a turn whose budget is spent", () => {
  const storm = new Storm();
  const [busy, sender] = times(2, () => storm.open());
  const isPaused = () => [...storm.replicas[0].frontend.reportConnections()][1].isPaused;
  storm.charge(WatchTable, "add", 20);
  busy.send(frameOf(r.setWatches(0n, { exists: ["/missing"] })));
  sender.send(frameOf(r.setData("/", Buffer.alloc(900_000))).subarray(0, 65_536));
  storm.deliver();
  expect(isPaused()).toBe(true);
  storm.settle();
  expect(isPaused()).toBe(false);
});

test("the events of a multi follow in slices, each connection's in order and ahead of its next reply", () => {
  const storm = new Storm();
  const [writer, ...watchers] = times(61, () => storm.open());
  for (const watcher of watchers) storm.ask(watcher, r.addWatch("/", AddWatchMode.recursive));
  const [eager, late] = watchers.slice(-2);
  storm.ask(eager, r.exists("/n7", true));
  storm.charge(Output, "event", 0.01);
  const paths = times(500, (index) => `/n${index}`);
  writer.send(frameOf(r.multi(paths.map((path) => r.create(path)))));
  while (!writer.input.next()) storm.turn();
  eager.send(frameOf(r.exists("/n499")));
  times(3, () => storm.turn());
  expect([received(eager), received(late)]).toEqual([[...paths, "reply"], []]);
  storm.settle();
  expect(received(late)).toEqual(paths);
  expect(storm.longestTurn).toBeLessThan(40);
});

test("a watch that is set while events wait gets none of them", () => {
  const storm = new Storm();
  const [writer, newcomer, ...watchers] = times(22, () => storm.open());
  for (const watcher of watchers) storm.ask(watcher, r.addWatch("/", AddWatchMode.recursive));
  storm.charge(Output, "event", 5);
  writer.send(frameOf(r.create("/before")));
  while (!writer.input.next()) storm.turn();
  newcomer.send(frameOf(r.addWatch("/", AddWatchMode.recursive)));
  storm.turn();
  storm.ask(writer, r.create("/after"));
  expect(received(newcomer)).toEqual(["reply", "/after"]);
  expect(received(watchers.at(-1) as Caller)).toEqual(["/before", "/after"]);
});

test("the events of a large change begin with short slices, even those of one watcher", () => {
  const storm = new Storm();
  const [writer, watcher] = times(2, () => storm.open());
  storm.ask(watcher, r.addWatch("/", AddWatchMode.recursive));
  storm.charge(Output, "event", 2 ** -8);
  const paths = times(10_000, (index) => `/n${index}`);
  writer.send(frameOf(r.multi(paths.map((path) => r.create(path)))));
  while (storm.spent === 0) storm.turn();
  storm.turn();
  expect(storm.spent).toBeLessThan(15);
  storm.settle();
  expect(received(watcher)).toEqual(paths);
  expect(storm.longestTurn).toBeLessThan(15);
});

test("changes are matched with the watches in slices, and as those stood when the change was applied", () => {
  const storm = new Storm();
  const [writer, leaver, newcomer] = times(3, () => storm.open());
  storm.ask(leaver, r.addWatch("/n1999", AddWatchMode.persistent));
  storm.charge(WatchTable, "find", 0.005);
  const strike = (make: (path: string) => r.Request, caller: Caller, request: r.Request) => {
    const before = storm.spent;
    const bulk = storm.open().send(frameOf(r.multi(times(2000, (index) => make(`/n${index}`)))));
    while (!bulk.input.next()) storm.turn();
    expect(storm.spent - before).toBeLessThan(15);
    caller.send(frameOf(request));
    storm.settle();
    return received(caller);
  };
  expect(strike(r.create, newcomer, r.exists("/n1998", true))).toEqual(["reply"]);
  expect(received(leaver)).toEqual(["/n1999"]);
  const leave = r.removeWatches("/n1999", WatcherType.persistent);
  expect(strike((path) => r.setData(path, ""), leaver, leave)).toEqual(["/n1999", "reply"]);
  storm.ask(writer, r.setData("/n1999", ""));
  expect([received(leaver), received(newcomer)]).toEqual([[], ["/n1998"]]);
});

test.each([1, 2, 3])("seed %i: overlapping watches give each event once and in order, however it is sliced", (seed) => {
  const random = new Random(seed);
  const storm = new Storm();
  const [writer, watcher] = times(2, () => storm.open());
  for (const parent of ["/a", "/b", "/c"]) storm.ask(writer, r.create(parent));
  storm.ask(watcher, r.addWatch("/a", AddWatchMode.recursive));
  storm.ask(watcher, r.addWatch("/b", AddWatchMode.persistent));
  if (seed > 1) storm.ask(watcher, r.addWatch("/", AddWatchMode.recursive));
  const stretches = times(12, () => Array(random.below(700)).fill(random.pick(["/a", "/b", "/c"])));
  const paths = stretches.flat().map((parent, index) => `${parent}/${index}`);
  const awaited = new Set(paths.filter(() => random.chance(20)));
  storm.ask(watcher, r.setWatches(0n, { exists: [...awaited] }));
  storm.charge(Output, "event", 0.01);
  storm.ask(writer, r.multi(paths.map((path) => r.create(path))));
  const isSeen = (path: string) => seed > 1 || path.startsWith("/a") || awaited.has(path);
  const expected = paths.flatMap((path) => [...(isSeen(path) ? [path] : []), ...(path.startsWith("/b") ? ["/b"] : [])]);
  expect(received(watcher)).toEqual(expected);
});

test("a client whose watch is not concerned does not wait with a herd while changes are matched", () => {
  const storm = new Storm();
  const [writer, polite, ...herd] = times(62, () => storm.open());
  storm.ask(writer, r.multi(times(2500, (index) => r.create(`/${index}`))));
  storm.ask(polite, r.exists("/unrelated", true));
  storm.charge(Nodes, "writeName", 0.002);
  around(WatchTable, "find", () => {
    storm.spent += 0.001;
  });
  writer.send(frameOf(r.multi(times(10_000, (index) => r.setData(`/${index % 2500}`, "")))));
  while (!writer.input.next()) storm.turn();
  for (const caller of herd) caller.send(frameOf(r.getChildren("/")));
  expect(storm.waitFor(polite)).toBeLessThan(80);
});

test("changes below many nested watches are matched one at a time", () => {
  const storm = new Storm();
  const [writer, watcher] = times(2, () => storm.open());
  const paths = times(50, (depth) => "/a".repeat(depth + 1));
  storm.ask(writer, r.multi(paths.map((path) => r.create(path))));
  storm.ask(watcher, r.setWatches(0n, { recursive: paths }));
  storm.charge(WatchTable, "find", 0.1);
  storm.ask(writer, r.multi(times(100, () => r.setData(paths[49], ""))));
  expect(received(watcher)).toEqual(Array(100).fill(paths[49]));
  expect(storm.longestTurn).toBeLessThan(40);
});

test("a malformed multi, for which flow control charges little, costs the leader as little", () => {
  const storm = new Storm();
  const writer = storm.open();
  storm.ask(writer, r.multi([r.create("/big"), ...times(100, (index) => r.create(`/big/${index}`))]));
  storm.charge(Preparer, "countChange", 1);
  const whole = r.multi([r.deleteRecursive("/big")]);
  expect(storm.ask(writer, { ...whole, body: whole.body.subarray(0, -1) })).toBe(Code.MarshallingError);
  expect(storm.spent).toBe(0);
  expect(storm.ask(writer, whole)).toBe(Code.Ok);
  expect(storm.spent).toBeGreaterThan(100);
});

test("many dead sessions close a few at a time, each in one transaction", () => {
  const storm = new Storm();
  const [replica] = storm.replicas;
  for (let session = 0; session < 40; session++) ownerOf(storm, `/s${session}-`, 100);
  const { zxid } = replica.report();
  storm.charge(Nodes, "name", 0.03);
  around(Nodes, "detach", () => {
    storm.spent += 0.03;
  });
  storm.advance(34_000);
  expect(replica.report()).toMatchObject({ zxid: zxid + 40n, tree: { ephemerals: 0, sessions: 0 } });
  expect(storm.longestTurn).toBeLessThan(40);
});

test.each([
  { slice: 200, rest: 100 },
  { slice: 40, rest: 0 },
])("after a slice of expiry that takes $slice ms, it rests for $rest", ({ slice, rest }) => {
  // The turn's budget begins to run after the first close, so a slice has two.
  const each = slice / 2;
  const storm = new Storm();
  const [replica] = storm.replicas;
  for (let session = 0; session < 4; session++) ownerOf(storm, `/s${session}-`, 100);
  storm.charge(Nodes, "name", each / 100);
  const closedAt: number[] = [];
  around(Preparer, "deleteAll", () => closedAt.push(replica.host.clock.now()));
  storm.advance(34_000);
  expect(replica.report().tree.sessions).toBe(0);
  const gaps = closedAt.slice(1).map((at, index) => Math.abs(Math.round(at - closedAt[index] - each)));
  expect(gaps).toEqual([0, rest, 0]);
});

test("the next slice of expiry waits until the last is applied, and after a stall for no more than 250 ms", () => {
  let now = 0;
  const pace = new ExpiryPace({ now: () => now });
  const isDueAt = (time: number, applied: bigint) => {
    now = time;
    pace.applied(applied);
    return pace.isDue;
  };
  pace.request();
  pace.run(() => 7n);
  expect([isDueAt(1, 6n), isDueAt(20_000, 7n), isDueAt(20_249, 8n)]).toEqual([false, false, false]);
  expect(isDueAt(20_250, 8n)).toBe(true);
});

test("a step that must be whole tells the other servers that it is busy", () => {
  const storm = new Storm(3);
  const writer = storm.open();
  const sayBusy = vi.fn();
  around(PeerLink, "sayBusy", sayBusy);
  storm.charge(Nodes, "attach", 0.2);
  expect(storm.ask(writer, r.multi(times(5000, (index) => r.create(`/${index}`))))).toBe(Code.Ok);
  expect(sayBusy.mock.calls.length).toBeGreaterThanOrEqual(8);
});

test("so does a turn in which a herd of sockets is read", () => {
  const storm = new Storm(3);
  const herd = times(200, () => storm.open());
  const sayBusy = vi.fn();
  around(PeerLink, "sayBusy", sayBusy);
  storm.charge(Connection, "receive", 5);
  for (const caller of herd) caller.send(frameOf(r.exists("/")));
  storm.deliver();
  expect(sayBusy.mock.calls.length).toBeGreaterThanOrEqual(4);
});

test("the host is told of a large multi or close, and not of one large value or each of many small writes", () => {
  const storm = new Storm();
  const writer = storm.open();
  const creates = (prefix: string) => times(3000, (at) => r.create(`/${prefix}-${at}`, "", { flags: 1 }));
  const stepsAfter = (...requests: r.Request[]) => {
    writer.send(Buffer.concat(requests.map(frameOf)));
    storm.settle();
    return storm.hosts[0].longSteps;
  };
  expect(stepsAfter(r.setData("/", Buffer.alloc(100_000)))).toBe(0);
  expect(stepsAfter(...creates("single"))).toBe(1);
  expect(stepsAfter(r.multi(creates("multiple")))).toBe(2);
  expect(stepsAfter(r.closeSession())).toBe(3);
});

test("the host is told of a burst of writes after a calm, and not again while the load lasts", () => {
  const storm = new Storm();
  const writer = storm.open();
  const stepsAfter = (calmMs: number, writes: number) => {
    storm.advance(calmMs);
    writer.send(Buffer.concat(times(writes, () => frameOf(r.setData("/", "")))));
    storm.settle();
    return storm.hosts[0].longSteps;
  };
  expect(stepsAfter(0, 127)).toBe(0);
  expect(stepsAfter(0, 128)).toBe(1);
  expect(times(4, () => stepsAfter(500, 200))).toEqual([1, 1, 1, 1]);
  expect(stepsAfter(1000, 200)).toBe(2);
});

test("the followers have been sent a commit before the leader applies it", () => {
  const storm = new Storm(3);
  const writer = storm.open();
  const steps: string[] = [];
  around(PeerLink, "send", ({ type }) => type === "commit" && steps.push("commit"));
  around(PeerLink, "flush", () => steps.at(-1) === "commit" && steps.push("flush"));
  around(History, "apply", () => steps.push("apply"));
  expect(storm.ask(writer, r.create("/node"))).toBe(Code.Ok);
  expect(steps).toEqual(["commit", "flush", "commit", "flush", "apply", "apply", "apply"]);
});

test("the next batch is on its way to the disks before the leader applies a commit", () => {
  const storm = new Storm(3);
  const [first, second] = times(2, () => storm.session(storm.replicas.find((replica) => replica.state.isLeading)));
  const steps: string[] = [];
  around(PeerLink, "sendBatch", () => steps.push("send"));
  around(History, "apply", () => steps.push("apply"));
  // The leader's own disk is busy with the first batch, so only that one's commit can close the second.
  const host = storm.hosts.find((_, index) => storm.replicas[index].state.isLeading);
  const { diskWork } = host;
  host.turn = () => host.deferred.splice(0).map((task) => task()).length > 0;
  first.send(frameOf(r.create("/first")));
  while (steps.length === 0) storm.turn();
  second.send(frameOf(r.create("/second")));
  storm.settle();
  expect(diskWork.length).toBeGreaterThan(0);
  expect(steps.slice(0, 5)).toEqual(["send", "send", "send", "send", "apply"]);
  expect([received(first), received(second)]).toEqual([["reply"], ["reply"]]);
});

test("no Map is keyed by a path that V8 would hash by its length", () => {
  const storm = new Storm();
  const owner = storm.open();
  const keys: number[] = [];
  around(Map, "set", (key) => typeof key === "string" && keys.push(key.length));
  for (const path of times(3, (index) => `/${index}`.padEnd(17_000, "x"))) {
    expect(storm.ask(owner, r.create(path, "", { flags: 1 }))).toBe(Code.Ok);
    storm.ask(owner, r.exists(path, true));
  }
  owner.send(frameOf(r.closeSession()));
  storm.settle();
  expect(received(owner).map(({ length }) => length)).toEqual([17_000, 17_000, 17_000, "reply".length]);
  expect(Math.max(...keys)).toBeLessThan(100);
});

test.each([
  ["is there already", true],
  ["is still on its way", false],
])("small multis on a node with a long ACL that %s put little in flight", (_, isThere) => {
  const storm = new Storm();
  const writer = storm.open();
  const { store } = storm.replicas[0];
  const acl = [{ perms: Permission.all, scheme: "world", id: "anyone" }];
  acl.push({ perms: Permission.read, scheme: "digest", id: `${"u".repeat(500_000)}:hash` });
  const create = r.create("/guarded", "", { acl });
  if (isThere) storm.ask(writer, create);
  const multis = times(96, () => r.multi(times(4, () => r.setData("/guarded", ""))));
  writer.send(Buffer.concat([...(isThere ? [] : [create]), ...multis].map(frameOf)));
  let most = 0;
  around(store.constructor, "append", ({ bytes }) => {
    most = Math.max(most, store.unsyncedBytes + bytes.length);
  });
  storm.settle();
  expect(received(writer)).toHaveLength(isThere ? 96 : 97);
  expect(most).toBeLessThan(11 * MIB);
});

function withSmallSteps(): { storm: Storm; owner: Caller } {
  const storm = new Storm();
  for (const { limits } of [storm.configs[0].replica, storm.replicas[0].admission.settings])
    limits.stepHeapBytes = 100_000;
  return { storm, owner: ownerOf(storm, "/n", 4500) };
}

test("a session that is too large for one step is closed in slices, and its client is answered after the last", () => {
  const { storm, owner } = withSmallSteps();
  const { zxid } = storm.replicas[0].report();
  owner.send(frameOf(r.closeSession()));
  while (!owner.input.next()) expect(storm.turn()).toBe(true);
  expect(storm.replicas[0].report()).toMatchObject({ zxid: zxid + 4501n, tree: { ephemerals: 0, sessions: 0 } });
});

test("a session that has lost some of its ephemerals is never resumed, and the next leader finishes it", () => {
  const { storm, owner } = withSmallSteps();
  const ephemerals = () => storm.replicas[0].report().tree.ephemerals;
  const [{ id, password }] = storm.replicas[0].database.tree.sessions.values();
  storm.replicas[0].expireSession(id);
  while (ephemerals() === 4500) storm.turn();
  storm.turn();
  expect([owner.isOpen, ephemerals() > 0]).toEqual([false, true]);

  storm.restart();
  const hello = new Writer().int(0).long(0n).int(30_000).long(id).byteString(password).written();
  const again = storm.call(storm.replicas[0], "client").send(framed(hello));
  storm.settle();
  const reply = again.input.next();
  expect([reply?.int(), reply?.int(), reply?.long()]).toEqual([0, 0, 0n]);
  storm.advance(100);
  expect(storm.replicas[0].report().tree).toMatchObject({ ephemerals: 0, sessions: 0 });
});
