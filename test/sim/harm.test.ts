import { expect, test } from "vitest";
import { emptyFolders, spoilFile } from "./damage.ts";
import type { Server } from "./server.ts";
import { paths, replicaOf, Stage } from "./stage.ts";

const HARMS: Record<string, (server: Server) => unknown> = {
  "an emptied folder": emptyFolders,
  "a flipped bit in the log": (server) => spoilFile(server, /\.log$/, "flip"),
  "a zeroed block in the log": (server) => spoilFile(server, /\.log$/, "zero"),
  "a lost log": (server) => spoilFile(server, /\.log$/, "lose"),
  "a damaged state file": (server) => spoilFile(server, /\.state$/, "flip"),
};

function harm(server: Server, how: string): void {
  server.cluster.world.run(50);
  server.losePower();
  HARMS[how](server);
  expect(server.health).toBe("harmed");
}

/** Changes a node behind the log's back, as bad memory or a bug would. */
function tamper(server: Server): void {
  const { tree } = replicaOf(server).database;
  server.isTamperedWith = true;
  tree.overwrite(tree.nodes.findPath("/n"), Buffer.from("wrong"));
}

test.each(Object.keys(HARMS))("after %s, a server helps elect nobody who lacks what it had acknowledged", (how) => {
  const stage = new Stage(3);
  const [leader, victim, behind] = stage.cast;
  behind.kill();
  stage.create(leader, ...paths("/n", 3));
  harm(victim, how);
  leader.kill();
  for (const server of [victim, behind]) server.start();
  stage.world.run(2000);
  expect([victim.isServing, behind.isServing]).toEqual([false, false]);
  expect(replicaOf(behind).whyNotServing()).toMatch(
    `server ${victim.id} is ${how.includes("emptied") ? "empty" : "damaged"}, and has no vote`,
  );

  victim.losePower();
  victim.start();
  stage.world.run(1000);
  expect(behind.isServing).toBe(false);
  leader.start();
  stage.settle();
  expect(stage.has(victim, "/n2")).toBe(true);
});

test("with damage past a minority nobody serves, and each says why", () => {
  const stage = new Stage(3);
  const [leader, follower, behind] = stage.cast;
  behind.kill();
  stage.create(leader, "/n");
  for (const server of [leader, follower]) harm(server, "a flipped bit in the log");
  for (const server of stage.servers) server.start();
  stage.world.run(3000);
  for (const server of stage.servers) {
    expect(server.isServing).toBe(false);
    expect(replicaOf(server).whyNotServing()).toMatch(/server \d is damaged.*server \d is damaged.*zabra recover/);
  }
  expect(leader.logged.join("\n")).toMatch(/\.log is damaged at offset \d+/);
});

test("a lone server with a damaged log refuses to start, and names file and offset", () => {
  const stage = new Stage(1);
  const [server] = stage.servers;
  stage.create(server, "/n");
  harm(server, "a flipped bit in the log");
  server.start();
  stage.until("its exit", () => !server.process);
  expect(server.lastError?.message).toMatch(/\.log is damaged at offset \d+.*zabra recover/);
});

test.each(["fsync", "write"])("a leader whose %s fails stops with the cause, and the others carry on", (step) => {
  const stage = new Stage(3);
  const [leader, ...others] = stage.cast;
  const workload = stage.load(...stage.servers);
  Object.assign(leader.disk, step === "fsync" ? { syncsBeforeFailure: 3 } : { writesBeforeFull: 3 });
  stage.until("its exit", () => !leader.process);
  expect(leader.lastError?.message).toMatch(/EIO|ENOSPC/);
  stage.settle(others);
  stage.create(others[0], "/n");
  workload.isRunning = false;
  leader.disk.mend();
  leader.start();
  stage.settle();
});

test.each([
  ["follower", 1],
  ["leader", 0],
])("a %s whose tree differs stops and says so, and the others go on", (_, place) => {
  const stage = new Stage(3);
  stage.create(stage.cast[0], "/n");
  const culprit = stage.cast[place];
  const others = stage.servers.filter((server) => server !== culprit);
  stage.settle();
  tamper(culprit);
  // Its session is the next write.
  stage.addClient(3000);
  stage.until("its exit", () => !culprit.process);
  expect(culprit.lastError?.message).toContain("tree differs from a quorum's");
  stage.settle(others);
  stage.create(others[0], "/later");
});

test("a server with another cluster's data neither joins nor votes, and keeps its data", () => {
  const [home, abroad] = [new Stage(3), new Stage(3, {}, 2)];
  abroad.create(abroad.cast[0], ...paths("/foreign", 5));
  abroad.world.run(100);
  const [leader, follower, stranger] = home.cast;
  const source = abroad.servers[stranger.id - 1];
  for (const server of [stranger, source]) server.losePower();
  // Its files are no part of this history, so the checks on that must not see them.
  home.observe = () => {};
  stranger.disk.medium.wipe();
  for (const [name, bytes] of source.disk.files()) stranger.disk.medium.put(stranger.disk.pathOf(name), name, bytes);
  stranger.start();
  home.world.run(1000);
  home.create(leader, "/n");
  leader.kill();
  home.world.run(2000);
  expect([stranger.isServing, follower.isServing, home.has(stranger, "/foreign4")]).toEqual([false, false, true]);
  expect(replicaOf(follower).whyNotServing()).toContain(`server ${stranger.id} has the data of another cluster`);
});
