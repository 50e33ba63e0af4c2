/** The budget here leaves room for four large requests at once. */
import { expect, test } from "vitest";
import { Code } from "../../src/protocol/codes.ts";
import * as r from "../support/requests.ts";
import { frameOf, InMemoryEnsemble } from "./in-memory.ts";

const PIECE_BYTES = 64 * 1024;
const FRAME = frameOf(r.setData("/", Buffer.alloc(1_000_000)));

/** Each client has sent the first piece of its request. */
function herdOf(count: number) {
  const ensemble = new InMemoryEnsemble(1, "maxClientCnxns=0", `zabra.memoryBudget=${400 * 2 ** 20}`);
  const [replica] = ensemble.replicas;
  const callers = Array.from({ length: count }, () => ensemble.session(replica));
  for (const caller of callers) caller.send(FRAME.subarray(0, PIECE_BYTES));
  ensemble.settle();
  const paused = () => [...replica.frontend.reportConnections()].map(({ isPaused }) => Number(isPaused)).join("");
  const finish = (index: number, from = PIECE_BYTES) => {
    callers[index].send(FRAME.subarray(from));
    ensemble.settle();
    const reply = callers[index].input.next();
    return reply?.view.getInt32(reply.offset + 12);
  };
  return { ensemble, replica, callers, paused, finish };
}

test("they are read a few at a time, in the order of their coming, and small ones pass them", () => {
  const { ensemble, replica, paused, finish } = herdOf(7);
  expect(paused()).toBe("0000111");
  expect(finish(2)).toBe(Code.Ok);
  expect(paused()).toBe("0000011");
  expect(ensemble.ask(ensemble.session(replica), r.create("/small"))).toBe(Code.Ok);
  expect([4, 5, 6, 0, 1, 3].map((index) => finish(index))).toEqual(Array(6).fill(Code.Ok));
  expect(paused()).toBe("00000000");
});

test("a connection that closes gives up its room, or its place in the line", () => {
  const { ensemble, callers, paused } = herdOf(7);
  for (const index of [4, 0]) callers[index].link.destroy();
  ensemble.settle();
  expect(paused()).toBe("00001");
});

test("a slow sender is hung up on only if others wait", () => {
  const alone = herdOf(4);
  alone.ensemble.advance(5000);
  expect(alone.finish(0)).toBe(Code.Ok);

  const { ensemble, callers, finish } = herdOf(5);
  ensemble.advance(1500);
  callers[0].send(FRAME.subarray(PIECE_BYTES, 2 * PIECE_BYTES));
  callers[1].send(FRAME.subarray(PIECE_BYTES, PIECE_BYTES + 1));
  ensemble.advance(1500);
  expect(callers.map(({ isOpen }) => isOpen)).toEqual([true, false, true, true, true]);
  expect([finish(4), finish(0, 2 * PIECE_BYTES)]).toEqual([Code.Ok, Code.Ok]);
});

test("a session does not expire while it waits for room", () => {
  const { ensemble, paused, finish } = herdOf(100);
  // Four silent ones are dropped every two seconds, so the last waits for longer than its timeout.
  ensemble.advance(40_000);
  expect(paused()).toMatch(/^00001+$/);
  expect(finish(99)).toBe(Code.Ok);
});

test("a request that an operator's limit holds back keeps no other waiting", () => {
  const { replica, paused, finish } = herdOf(5);
  const [limited] = replica.frontend.connections.all;
  limited.restrain({ admits: () => false });
  expect([finish(0), paused()]).toEqual([undefined, "10000"]);
});

test("nor does one whose client reads no replies", () => {
  const { ensemble, replica, callers, paused, finish } = herdOf(5);
  const [deaf] = replica.frontend.connections.all;
  expect(finish(0)).toBe(Code.Ok);
  deaf.link.send = () => false;
  const read = frameOf(r.getData("/"));
  callers[0].send(read, read, FRAME.subarray(0, PIECE_BYTES));
  ensemble.settle();
  ensemble.session(replica).send(FRAME.subarray(0, PIECE_BYTES));
  expect([finish(1), paused()]).toEqual([Code.Ok, "000001"]);
  expect([finish(0), paused()]).toEqual([undefined, "100000"]);
});

test("a server that stops reads on from a client that it has warned", () => {
  const { ensemble, replica, paused, finish } = herdOf(6);
  [...replica.frontend.connections.all][5].askForStopWarning();
  replica.stop(() => {});
  ensemble.settle();
  expect([paused(), finish(5)]).toEqual(["111110", Code.Ok]);
});

test("the line is only as long as the memory that the tree and the watches leave", () => {
  const { ensemble, replica, callers, finish } = herdOf(4);
  const join = () => ensemble.session(replica).send(FRAME.subarray(0, PIECE_BYTES));
  const { treeBytes, watchBytes } = replica.settings.limits;
  Object.defineProperty(replica.database.tree, "usedBytes", { value: treeBytes - 4 * 2 ** 20 });
  Object.defineProperty(replica.frontend.watches, "heapBytes", { value: watchBytes - 6 * 2 ** 20 });
  callers.push(...Array.from({ length: 90 }, join));
  ensemble.settle();
  expect(callers.filter(({ isOpen }) => isOpen)).toEqual(callers.slice(0, 4 + 64));
  expect([0, 4, 5].map((index) => finish(index))).toEqual([Code.Ok, Code.Ok, Code.Ok]);
  const late = Array.from({ length: 4 }, join);
  ensemble.settle();
  expect(late.map(({ isOpen }) => isOpen)).toEqual([true, true, true, false]);
  const rest = [...callers.keys()].slice(0, 4 + 64).filter((index) => ![0, 4, 5].includes(index));
  expect(rest.map((index) => finish(index))).toEqual(Array(4 + 64 - 3).fill(Code.Ok));
});

test("on a busy server it does not wait behind a herd for each of its pieces, and its session counts as alive", () => {
  const { ensemble, replica, callers, paused } = herdOf(1);
  const { connections, scheduler } = replica.frontend;
  const herd = Array.from({ length: 50 }, () => ensemble.session(replica));
  const read = frameOf(r.getChildren("/"));
  for (const caller of herd) caller.send(read, Buffer.concat(Array(200).fill(read)));
  callers[0].send(FRAME.subarray(PIECE_BYTES, 2 * PIECE_BYTES));
  ensemble.crowd(replica).deliver();
  expect(paused()[0]).toBe("1");
  expect(scheduler.stalled).toContain([...connections.all][0]);
  // The budget stays spent for the end of this turn.
  scheduler.finishTurn();
  expect(paused()[0]).toBe("0");
  expect(scheduler.ready.size).toBe(herd.length);
});
