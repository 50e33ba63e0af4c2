/** What one client asks for must cost the others little. */
import { expect, test, vi } from "vitest";
import { Authority } from "../../src/auth/authority.ts";
import { AddWatchMode, Code, Op, Permission } from "../../src/protocol/codes.ts";
import { Writer } from "../../src/protocol/jute.ts";
import * as r from "../support/requests.ts";
import { bytesOf, CONNECT, framed, InMemoryEnsemble } from "./in-memory.ts";

const MIB = 1024 * 1024;
const times = <T>(count: number, make: (index: number) => T) => Array.from({ length: count }, (_, at) => make(at));

function oneServer(...settings: string[]) {
  const ensemble = new InMemoryEnsemble(1, ...settings);
  const [replica] = ensemble.replicas;
  return { ensemble, ...replica.frontend, database: replica.database, open: () => ensemble.session(replica) };
}

test("a long ACL is searched once for each set of logins, however often it is checked", () => {
  const matches = vi.fn((id: string, aclId: string) => id === aclId);
  const authority = new Authority({ providers: [{ scheme: "team", authenticate: () => [], matches }] });
  const acl = times(1000, (index) => ({ perms: Permission.read, scheme: "team", id: `${index}` }));
  const [member, stranger] = ["999", "other"].map((id) => [{ scheme: "team", id }]);
  for (let round = 0; round < 10; round++) {
    expect(authority.permits(acl, Permission.read, member)).toBe(true);
    expect(authority.permits(acl, Permission.write, member)).toBe(false);
    expect(authority.permits(acl, Permission.read, stranger)).toBe(false);
  }
  expect(matches).toHaveBeenCalledTimes(2000);
});

test("when watched paths take too much, the connection with the most goes, and not the last to ask", () => {
  const { ensemble, open } = oneServer();
  Object.assign(ensemble.configs[0].replica.limits, { watchBytes: 512 * (20_000 + 220) });
  const [greedy, modest] = [open(), open()];
  for (let index = 0; index < 512; index++) ensemble.ask(greedy, r.exists(`/${index}`.padEnd(20_000, "x"), true));
  expect(greedy.isOpen).toBe(true);
  expect(ensemble.ask(modest, r.exists("/", true))).toBe(Code.Ok);
  expect([greedy.isOpen, modest.isOpen]).toEqual([false, true]);
});

test("the limit on watches holds while those of a closed connection are still being removed", () => {
  const { ensemble, open, watches, connections } = oneServer("zabra.maxWatches=50000");
  const [first, second] = [open(), open()];
  ensemble.ask(first, r.setWatches(0n, { exists: times(50_000, (index) => `/${index}`) }));
  const [leaving, staying] = connections.all;
  connections.close(leaving);
  for (let index = 0; index < 50_000; index++) watches.add("data", staying, `/${index}`);
  expect(watches.count).toBe(50_000);
  ensemble.settle();
  expect([watches.count, second.isOpen]).toEqual([50_000, true]);
});

test("large replies count towards the limit on unread output at once, and not at the end of the turn", () => {
  const { ensemble, open, connections, feeds, outbox } = oneServer();
  const caller = open();
  ensemble.ask(caller, r.create("/large", Buffer.alloc(1_000_000)));
  const [connection] = connections.all;
  connection.link.send = () => false;
  // Behind a write, the read is answered in the middle of a batch.
  caller.send(...[r.setData("/", ""), r.multiRead(times(8, () => r.getData("/large")))].map(bytesOf).map(framed));
  const counted: number[] = [];
  vi.spyOn(feeds, "applied").mockImplementation(() => counted.push(outbox.unsentBytes));
  ensemble.settle();
  expect(counted[0]).toBeGreaterThan(7 * MIB);
});

test("a deep change looks up only those ancestors that a feed or a watch may be waiting on", () => {
  const { ensemble, open, database } = oneServer();
  const [reader, writer] = [open(), open()];
  const deepest = "/d".repeat(300);
  ensemble.ask(writer, r.multi(times(300, (depth) => r.create("/d".repeat(depth + 1)))));
  ensemble.ask(writer, r.addWatch("/other", AddWatchMode.recursive));
  const poll = r.request(Op.changes, new Writer().string("/d/d").long(database.zxid).int(60_000));
  expect(ensemble.ask(reader, poll)).toBeUndefined();
  const { get } = Map.prototype;
  let lookUps = 0;
  Map.prototype.get = function (key) {
    if (typeof key === "string" && key.startsWith("/d/")) lookUps++;
    return get.call(this, key);
  };
  try {
    ensemble.ask(writer, r.setData(deepest, "new"));
  } finally {
    Map.prototype.get = get;
  }
  expect(reader.input.next()?.bytes.includes(deepest)).toBe(true);
  expect(lookUps).toBeLessThan(20);
});

test("a login that is decided while there is no leader leaves no deadline behind", () => {
  const { ensemble, open, connections, forwarder } = oneServer();
  const caller = open();
  const [connection] = connections.all;
  const addAuth = vi.spyOn(connection.login, "addAuth").mockImplementation(() => {});
  ensemble.ask(caller, r.addAuth("digest", "ann:secret"));
  const { upstream } = forwarder;
  forwarder.disconnect();
  addAuth.mock.calls[0][2](true);
  forwarder.connect(upstream);
  ensemble.advance(11_000);
  expect(caller.isOpen).toBe(true);
});

test("a client that is far behind keeps its session for as long as it takes some of its output", () => {
  const { ensemble, connections, database } = oneServer();
  const link = { address: "127.0.0.1", port: 1, send: () => false, pause() {}, resume() {}, end() {}, destroy() {} };
  const handler = ensemble.replicas[0].acceptClient(link, link);
  const read = bytesOf(r.getData("/large"));
  handler.data(Buffer.concat([CONNECT, bytesOf(r.create("/large", Buffer.alloc(700_000))), read, read].map(framed)));
  ensemble.settle();
  const [{ session, output }] = connections.all;
  expect(output.backlog).toBeGreaterThan(MIB);
  for (let round = 0; round < 4; round++) {
    ensemble.advance(20_000);
    handler.progressed();
  }
  expect(database.tree.sessions.has(session)).toBe(true);
  ensemble.advance(40_000);
  expect(database.tree.sessions.has(session)).toBe(false);
});
