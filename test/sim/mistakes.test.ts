import { expect, test } from "vitest";
import { OWN_FEATURES } from "../../src/contracts/features.ts";
import { runJob } from "../../src/storage/jobs.ts";
import { LogFiles } from "../../src/storage/log-files.ts";
import { FIRST_STATE, writeState } from "../../src/storage/state-file.ts";
import { Cluster, membershipOf } from "./cluster.ts";
import { emptyFolders } from "./damage.ts";
import { imageOf, putImage, runAlone, runFromImages, startWithWrongLogFolder } from "./mistakes.ts";
import { Server } from "./server.ts";
import { paths, replicaOf, SHORT_LOG, Stage } from "./stage.ts";
import { World } from "./world.ts";

const said = (server: Server): string => server.logged.join("\n");

/** As `zabra recover --rejoin` leaves the folders. */
function tellToRejoin(server: Server): void {
  emptyFolders(server);
  const { disk, cluster } = server;
  let isDone = false;
  disk.user = { enter: (task) => task(), step() {} };
  function* write() {
    yield* new LogFiles(disk.medium.folder(disk.logPath), cluster.world.dice, 0).startSegment(1, 0n);
    yield* writeState(disk.medium.folder(disk.dataPath), { ...FIRST_STATE, mustRejoin: true });
    isDone = true;
  }
  runJob(write());
  cluster.world.run(Infinity, () => isDone);
}

test.each(["goes on loading", "dies while it loads"])("empty servers found nothing beside one that %s", (fate) => {
  const stage = new Stage(3);
  const [keeper, ...others] = stage.cast;
  stage.create(keeper, "/kept");
  keeper.kill();
  for (const server of others) emptyFolders(server);
  keeper.disk.stalledUntil = stage.world.now + 2000;
  keeper.start();
  stage.world.run(50);
  for (const server of others) server.start();
  stage.world.run(50);
  if (fate === "dies while it loads") keeper.kill();
  stage.world.run(1500);
  expect(others.map(({ isServing }) => isServing)).toEqual([false, false]);
  if (keeper.process) expect(replicaOf(others[0]).whyNotServing()).toContain(`server ${keeper.id} is loading its data`);
  keeper.start();
  stage.settle();
  expect(stage.has(others[0], "/kept")).toBe(true);
});

test("servers that were told to rejoin found nothing, nor let a blank one do so", () => {
  const stage = new Stage(5);
  const [keeper, told, ...blank] = stage.cast;
  stage.create(keeper, "/kept");
  keeper.kill();
  tellToRejoin(told);
  for (const server of blank) emptyFolders(server);
  for (const server of [told, ...blank]) server.start();
  stage.world.run(2000);
  expect(stage.servers.filter(({ isServing }) => isServing)).toEqual([]);
  keeper.start();
  stage.settle();
  expect(stage.has(told, "/kept")).toBe(true);
  expect(replicaOf(told).store.persistent.mustRejoin).toBe(false);
});

test("when all were told to rejoin, each says how to go on", () => {
  const stage = new Stage(3);
  for (const server of stage.servers) server.kill();
  for (const server of stage.servers) tellToRejoin(server);
  for (const server of stage.servers) server.start();
  stage.world.run(2000);
  for (const server of stage.servers) expect(replicaOf(server).whyNotServing()).toMatch(/No server has any data/);
});

test("data that was run alone never leads its ensemble again, and the start warns of it", () => {
  const stage = new Stage(3, SHORT_LOG);
  const [leader, follower, stray] = stage.cast;
  stage.create(leader, "/before");
  expect(runAlone(stray, 30).join("\n")).toMatch(/belongs to an ensemble, but no other server is configured/);
  stage.create(leader, "/meanwhile");
  stray.start();
  stage.world.run(500);
  leader.kill();
  stage.world.run(2000);
  expect([follower.isServing, stray.isServing]).toEqual([false, false]);
  expect(replicaOf(stray).whyNotServing()).toMatch(/data of another cluster.*recover --rejoin/);
  leader.start();
  stage.settle([leader, follower]);
  expect(stage.has(follower, "/meanwhile")).toBe(true);
  expect(replicaOf(stray).database.tree.sessions.size).toBe(30);
});

test("an ensemble that is shrunk to one server on purpose keeps its data and its new id, and can grow again", () => {
  const stage = new Stage(3);
  const [survivor, ...others] = stage.servers;
  stage.create(survivor, "/kept");
  const restart = (members: number): string => {
    survivor.kill();
    survivor.settings = { ...survivor.settings, membership: membershipOf(members) };
    survivor.start();
    stage.settle(stage.servers.slice(0, members));
    return replicaOf(survivor).replication.history.clusterId;
  };
  for (const server of others) emptyFolders(server);
  const alone = restart(1);
  expect(restart(1)).toBe(alone);
  for (const server of others) server.start();
  expect(restart(3)).toBe(alone);
  expect(stage.has(others[0], "/kept")).toBe(true);
});

test.each([
  ["as many writes", 3],
  ["fewer writes", 1],
  ["so many writes that only a snapshot could pass them on", 40],
])("after an epoch was used twice, with %s, neither history replaces the other", (_, writes) => {
  const stage = new Stage(3, SHORT_LOG);
  const [a, b, c] = stage.servers;
  stage.create(a, "/common");
  stage.world.run(100);
  for (const server of stage.servers) server.kill();
  const images = new Map([b, c].map((server) => [server.id, imageOf(server)]));
  for (const server of [a, b]) server.start();
  stage.settle([a, b]);
  stage.create(a, "/only-here");
  stage.world.run(100);
  for (const server of [a, b]) server.kill();
  runFromImages(c, images, writes);

  for (const server of [a, c]) server.start();
  stage.world.run(3000);
  for (const server of [a, c]) {
    expect(server.isServing).toBe(false);
    expect(replicaOf(server).whyNotServing()).toMatch(/two leaders have used epoch 2.*zabra recover/);
  }
  const { last } = replicaOf(c).store;
  b.start();
  stage.settle([a, b]);
  stage.create(b, ...paths("/later", 10));
  expect([c.isServing, replicaOf(c).store.last]).toEqual([false, last]);
  tellToRejoin(c);
  c.start();
  stage.settle();
});

test("a fork is found behind more epochs than a status tells of", () => {
  const stage = new Stage(3, SHORT_LOG);
  const [a, b, c] = stage.servers;
  stage.world.run(100);
  const images = new Map([b, c].map((server) => [server.id, imageOf(server)]));
  stage.create(a, "/only-here");
  runFromImages(c, images, 2);
  for (let left = 20; left > 0; left--) {
    a.kill();
    a.start();
    stage.settle([a, b]);
  }
  c.start();
  stage.world.run(1000);
  expect(c.isServing).toBe(false);
  expect(replicaOf(c).whyNotServing()).toMatch(/different history.*zabra recover/);
});

test("a server that is put back from an old image just catches up", () => {
  const stage = new Stage(3);
  const [leader, follower] = stage.cast;
  stage.world.run(100);
  const image = imageOf(follower);
  stage.create(leader, "/later");
  putImage(follower, image);
  follower.hadOnDisk = 0n;
  follower.start();
  stage.settle();
  expect(stage.has(follower, "/later")).toBe(true);
});

test("a typo in dataLogDir on two of three leaves no mark", () => {
  const stage = new Stage(3);
  stage.create(stage.servers[0], "/kept");
  for (const server of stage.servers) server.kill();
  const pair = stage.servers.slice(1);
  for (const server of pair) startWithWrongLogFolder(server);
  for (const server of pair) server.start();
  stage.settle(pair);
  expect(stage.has(pair[0], "/kept")).toBe(true);
});

test.each([
  ["follower", 1],
  ["leader", 0],
])("a second process with a %s's id stays out, and both name the clash", (_, place) => {
  const stage = new Stage(3);
  const rightful = stage.cast[place];
  const twin = new Server(stage, rightful.settings, false);
  const syncs = stage.timesReached("learner synced");
  twin.start();
  stage.world.run(2000);
  expect([rightful.isServing, twin.isServing]).toEqual([true, false]);
  expect(stage.timesReached("learner synced")).toBe(syncs);
  expect(said(twin)).toContain(`another process uses its id ${rightful.id}`);
  expect(said(rightful)).toMatch(new RegExp(`Another process, at .*, uses this server's id ${rightful.id}`));
});

test("a twin that came first gives way to the process at the id's own address", () => {
  const stage = new Stage(3);
  const rightful = stage.cast[1];
  rightful.kill();
  const twin = new Server(stage, rightful.settings, false);
  twin.start();
  stage.world.run(500);
  rightful.start();
  stage.world.run(1000);
  expect([rightful.isServing, twin.isServing]).toEqual([true, false]);
});

test("servers whose files list different voters say so", () => {
  const cluster = new Cluster(new World(1));
  for (const [id, voters] of [3, 3, 4, 4].entries()) cluster.addServer(id + 1, membershipOf(voters)).start();
  cluster.observe = () => {};
  cluster.world.run(1000);
  expect(said(cluster.servers[0])).toContain("disagree on who votes: server 1 has 1, 2, 3; server 3 has 1, 2, 3, 4");
});

test("a feature is on only once every member has been heard to support it", () => {
  const cluster = new Cluster(new World(1));
  const servers = [1, 2, 3].map((id) => cluster.addServer(id, membershipOf(2, 1)));
  for (const server of servers.slice(0, 2)) server.start();
  cluster.await("a leader", 5000, () => cluster.leader !== undefined);
  expect(replicaOf(servers[0]).replication.features).toBe(0);
  servers[2].start();
  cluster.world.run(200);
  servers[2].kill();
  cluster.world.run(500);
  expect(replicaOf(servers[0]).replication.features).toBe(OWN_FEATURES);
});
