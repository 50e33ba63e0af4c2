import { expect, test } from "vitest";
import { AddWatchMode, Code, EventType, Permission, WatcherType } from "../../src/protocol/codes.ts";
import { OPEN_ACL } from "../../src/protocol/records.ts";
import * as r from "../support/requests.ts";
import { allow, eventsOf, sharedServers } from "./fixture.ts";

const { open, begin } = sharedServers();

test("an event carries the change's zxid, and precedes the reply to that change", async () => {
  const { wire, top } = await begin();
  await wire.ok(r.getData(top, true));
  const heard: unknown[] = [];
  wire.onMessage = (message) => heard.push(message);
  const reply = await wire.send(r.setData(top, "x"));
  expect(heard).toEqual([{ zxid: reply.zxid, type: EventType.dataChanged, state: 3, path: top }, reply]);
});

test("only exists watches a missing node, and the node's event precedes its parent's", async () => {
  const { wire, top } = await begin();
  const [a, b] = [`${top}/a`, `${top}/b`];
  await Promise.all([r.getData(a, true), r.getChildren(a, true), r.exists(b, true)].map((read) => wire.send(read)));
  await wire.ok(r.create(a));
  await wire.ok(r.getChildren(top, true));
  await wire.ok(r.multi([r.create(b), r.remove(a)]));
  expect(await eventsOf(wire)).toEqual([`created ${b}`, `childrenChanged ${top}`]);
});

test("one event serves all of a connection's watches, and setACL fires none", async () => {
  const { wire, top } = await begin();
  const watches = [r.exists(top, true), r.getData(top, true), r.getChildren(top, true), r.addWatch(top, 0)];
  for (const watch of [...watches, r.addWatch(top, 1)]) await wire.ok(watch);
  await wire.ok(r.setAcl(top, OPEN_ACL));
  await wire.ok(r.remove(top));
  expect(await eventsOf(wire)).toEqual([`deleted ${top}`]);
});

test("a persistent watch hears of children, and a recursive one of the whole subtree", async () => {
  const { wire, top } = await begin();
  const recursive = await open();
  expect(await wire.ok(r.addWatch(top, AddWatchMode.persistent))).toBe(0);
  await recursive.ok(r.addWatch(top, AddWatchMode.recursive));
  const [a, b] = [`${top}/a`, `${top}/a/b`];
  await wire.ok(r.multi([r.create(a), r.create(b), r.setData(top, ""), r.remove(b), r.create(`${top}-sibling`)]));
  expect(await eventsOf(wire)).toEqual([`childrenChanged ${top}`, `dataChanged ${top}`]);
  expect(await eventsOf(recursive)).toEqual([`created ${a}`, `created ${b}`, `dataChanged ${top}`, `deleted ${b}`]);
});

test("events about a node that may not be read are withheld, and spend a one-shot watch", async () => {
  const { wire, top } = await begin();
  const [oneShot, secret] = [await open(), `${top}/secret`];
  const hidden = r.create(secret, "", { acl: allow(Permission.all - Permission.read) });
  await wire.ok(r.addWatch(top, AddWatchMode.recursive));
  await oneShot.send(r.exists(secret, true));
  await wire.ok(r.multi([hidden, r.setData(secret, "x")]));
  expect(await oneShot.code(r.exists(secret, true))).toBe(Code.NoAuth);
  await wire.ok(r.multi([r.remove(secret), r.create(secret)]));
  expect(await eventsOf(wire)).toEqual([`created ${secret}`]);
  expect(await eventsOf(oneShot)).toEqual([]);
});

const { any, ...types } = WatcherType;

test.each(Object.entries(types))("removing the %s watch leaves the other kinds on that path", async (_, removed) => {
  const { wire, top } = await begin();
  for (const watch of [r.getData(top, true), r.getChildren(top, true), r.addWatch(top, 0), r.addWatch(top, 1)]) {
    await wire.ok(watch);
  }
  expect(await (await open()).code(r.checkWatches(top, removed))).toBe(Code.NoWatcher);
  await wire.ok(r.removeWatches(top, removed));
  for (const type of Object.values(types)) {
    expect(await wire.code(r.checkWatches(top, type))).toBe(type === removed ? Code.NoWatcher : Code.Ok);
  }
  await wire.ok(r.removeWatches(top, any));
  expect(await wire.code(r.removeWatches(top, any))).toBe(Code.NoWatcher);
  await wire.ok(r.multi([r.setData(top, ""), r.create(`${top}/a`)]));
  expect(await eventsOf(wire)).toEqual([]);
});

test("setWatches reports what was missed, list by list, and watches the rest", async () => {
  const { wire, top } = await begin();
  const [same, changed, gone, never] = ["same", "changed", "gone", "never"].map((name) => `${top}/${name}`);
  const { zxid } = await wire.send(r.multi([same, changed, gone].map((path) => r.create(path))));
  await wire.ok(r.multi([r.setData(changed, ""), r.create(`${changed}/a`), r.remove(gone)]));
  const all = [same, changed, gone];
  await wire.ok(r.setWatches(zxid, { data: all, exists: [same, never], children: all, persistent: [changed] }));
  const { dataChanged, deleted, created, childrenChanged } = EventType;
  expect(wire.takeEvents().map((event) => [event.type, event.path, event.zxid])).toEqual([
    [dataChanged, changed, -1n],
    [deleted, gone, -1n],
    [created, same, -1n],
    [childrenChanged, changed, -1n],
    [deleted, gone, -1n],
  ]);
  await wire.ok(r.multi([r.create(never), r.setData(same, ""), r.create(`${same}/a`), r.setData(changed, "")]));
  const later = [`created ${never}`, `dataChanged ${same}`, `childrenChanged ${same}`, `dataChanged ${changed}`];
  expect(await eventsOf(wire)).toEqual(later);
});

test("setWatches tells nothing of a node that the client may not read, and spends the watch", async () => {
  const { wire, top } = await begin();
  const secret = `${top}/secret`;
  await wire.ok(r.create(secret, "", { acl: allow(Permission.all - Permission.read) }));
  await wire.ok(r.setWatches(0n, { data: [secret, top], exists: [secret], children: [secret] }));
  expect(await eventsOf(wire)).toEqual([`dataChanged ${top}`]);
  await wire.ok(r.setAcl(secret, OPEN_ACL));
  await wire.ok(r.setData(secret, "open"));
  expect(await eventsOf(wire)).toEqual([]);
});

test("more than a megabyte of watch paths can be restored, in several requests", async () => {
  const { wire, top } = await begin();
  const paths = Array.from({ length: 3000 }, (_, index) => `${top}/${String(index).padEnd(500, "x")}`);
  for (const half of [paths.slice(0, 1500), paths.slice(1500)]) await wire.ok(r.setWatches(0n, { exists: half }));
  await Promise.all(paths.map((path) => wire.ok(r.create(path))));
  expect(await eventsOf(wire)).toEqual(paths.map((path) => `created ${path}`));
});
