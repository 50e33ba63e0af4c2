/** Replies and events carry zxids, so a model can say exactly what each connection is due, however turns are sliced. */
import { expect, test } from "vitest";
import { AddWatchMode, EventType, WatcherType, Xid } from "../../src/protocol/codes.ts";
import { Random } from "../support/random.ts";
import * as r from "../support/requests.ts";
import { frameOf, InMemoryEnsemble } from "./in-memory.ts";

const PARENTS = ["/a", "/b"];
const LEAVES = PARENTS.flatMap((parent) => [0, 1, 2, 3].map((name) => `${parent}/${name}`));
const KINDS = ["data", "children", "persistent", "recursive"];
const WRITES = {
  [EventType.created]: r.create,
  [EventType.deleted]: r.remove,
  [EventType.dataChanged]: (path: string) => r.setData(path, ""),
};

/** Returns a request, and what it does to the model's watches. */
function someRequest(random: Random): [r.Request, (watches: Set<string>) => unknown] {
  const [path, parent] = [random.pick([...LEAVES, ...PARENTS, "/"]), random.pick(PARENTS)];
  const removeAll = (watches) => KINDS.map((kind) => watches.delete(kind + path));
  return random.pick([
    [r.exists(path, true), (watches) => watches.add(`data${path}`)],
    [r.getChildren(parent, true), (watches) => watches.add(`children${parent}`)],
    [r.addWatch(path, AddWatchMode.persistent), (watches) => watches.add(`persistent${path}`)],
    [r.addWatch(path, AddWatchMode.recursive), (watches) => watches.add(`recursive${path}`)],
    ...Array(4).fill([r.removeWatches(path, WatcherType.any), removeAll]),
    [r.sync(), () => {}],
    [r.remove("/missing"), () => {}],
  ]);
}

function eventsFor(watches: Set<string>, { zxid, changes }): string[] {
  return changes.flatMap(({ type, path }) => {
    const parent = path.slice(0, 2);
    const lasting = [`persistent${path}`, `recursive${path}`, `recursive${parent}`, "recursive/"];
    const seesNode = watches.delete(`data${path}`) || lasting.some((watch) => watches.has(watch));
    const seesParent =
      type !== EventType.dataChanged && (watches.delete(`children${parent}`) || watches.has(`persistent${parent}`));
    return [
      seesNode && `${zxid} ${type} ${path}`,
      seesParent && `${zxid} ${EventType.childrenChanged} ${parent}`,
    ].filter(Boolean);
  });
}

test.each([1, 2, 3, 4, 5, 6])("seed %i: each connection gets just the events of the watches that it had", (seed) => {
  const random = new Random(seed);
  const ensemble = new InMemoryEnsemble(seed % 2 ? 1 : 3);
  const [replica] = ensemble.replicas;
  const { watches } = replica.frontend;
  const writer = ensemble.session(ensemble.replicas.at(-1));
  const clients = Array.from({ length: 4 }, () => ({ caller: ensemble.session(replica), effects: [] }));
  for (const parent of PARENTS) ensemble.ask(writer, r.create(parent));
  if (seed % 3 === 0) watches.maxQueuedBytes = 60_000;
  Object.defineProperty(watches.budget, "isSpent", { get: () => random.chance(seed > 3 ? 70 : 2) });

  const present = new Set<string>();
  const someChange = () => {
    const path = random.pick(LEAVES);
    const type = present.has(path) ? random.pick([EventType.deleted, EventType.dataChanged]) : EventType.created;
    present[type === EventType.deleted ? "delete" : "add"](path);
    return { type, path };
  };
  const multis = [];
  for (let turn = 0; turn < 150; turn++) {
    if (random.chance(12)) {
      multis.push(Array.from({ length: random.pick([1, 3, 150, 1300]) }, someChange));
      writer.send(frameOf(r.multi(multis.at(-1).map(({ type, path }) => WRITES[type](path)))));
    }
    for (const { caller, effects } of clients.filter(() => random.chance(25))) {
      const [request, effect] = someRequest(random);
      effects.push(effect);
      caller.send(frameOf(request));
    }
    if (random.chance(20)) ensemble.crowd(replica);
    ensemble.turn();
  }
  ensemble.advance(200);

  const history = multis.map((changes) => {
    const reply = writer.input.next();
    return { changes, zxid: reply.view.getBigInt64(reply.offset + 4) };
  });
  for (const { caller, effects } of clients) {
    const [model, ahead, got, due] = [new Set<string>(), [...history], [], []];
    for (let frame = caller.input.next(); frame; frame = caller.input.next()) {
      const [xid, zxid] = [frame.int(), frame.long(), frame.int()];
      if (xid === Xid.event) {
        const [type, , path] = [frame.int(), frame.int(), frame.string()];
        got.push(`${zxid} ${type} ${path}`);
        continue;
      }
      while (ahead[0]?.zxid <= zxid) due.push(...eventsFor(model, ahead.shift()));
      effects.shift()(model);
      for (const items of [got, due]) items.push("reply");
    }
    due.push(...ahead.flatMap((transaction) => eventsFor(model, transaction)));
    expect([effects.length, got.length > 20]).toEqual([0, true]);
    expect(got.join("\n")).toBe(due.join("\n"));
  }
  expect([watches.matcher.heapBytes, watches.queue.heapBytes]).toEqual([0, 0]);
});
