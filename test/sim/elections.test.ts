import { expect, test } from "vitest";
import { formatMember } from "../../src/contracts/membership-text.ts";
import { Leader } from "../../src/zab/leader.ts";
import { Cluster, memberOf, membershipOf, SETTINGS } from "./cluster.ts";
import { emptyFolders } from "./damage.ts";
import type { Server } from "./server.ts";
import { replicaOf, Stage } from "./stage.ts";
import { World } from "./world.ts";

/** From the leader's death to its successor's first commit. */
function failoverTime(spoil: (bystander: Server) => void): number {
  const stage = new Stage(5);
  const [leader] = stage.cast;
  spoil(stage.cast[4]);
  stage.world.run(500);
  const { now } = stage.world;
  leader.kill();
  stage.world.run(5000, () => stage.epoch > 1);
  return stage.world.now - now;
}

test("a deposed leader answers no sync", () => {
  const stage = new Stage(3);
  const [old, ...others] = stage.cast;
  const client = stage.clientOn(old);
  stage.isolate([old]);
  old.pause();
  stage.settle(others);
  stage.create(others[0], "/news");
  const calls = [client.send({ type: "sync" }), client.send({ type: "exists", path: "/news" })];
  old.process?.resume();
  stage.world.run(10);
  expect(replicaOf(old).role).toBe("leader");
  stage.until("the end of the calls", () => calls[1].reply !== undefined);
  expect(calls.map(({ reply }) => reply)).toEqual(["ConnectionLoss", "ConnectionLoss"]);
});

test("a black-holed server slows a failover no more than one that refuses connections", () => {
  const refusing = failoverTime((server) => server.kill());
  expect(refusing).toBeLessThan(SETTINGS.heartbeatInterval);
  expect(failoverTime((server) => server.losePower())).toBeLessThan(refusing + 5);
});

test.each(["speak", "hear"])("a leader that cannot %s is replaced, and the others then work undisturbed", (lost) => {
  const stage = new Stage(3);
  const [old, ...others] = stage.cast;
  for (const { id } of others) lost === "speak" ? stage.network.cut(old.id, id) : stage.network.cut(id, old.id);
  stage.until("a new epoch", () => stage.epoch === 2);
  stage.world.run(2000);
  stage.create(others[0], "/n");
  expect([stage.epoch, old.isServing]).toEqual([2, false]);
});

test.each(["restarts", "is cut off", "is cut from the leader alone", "is paused"])(
  "a server that %s again and again deposes nobody",
  (fault) => {
    const stage = new Stage(3);
    const [leader, steady, flapping] = stage.cast;
    const workload = stage.load(steady);
    for (const away of [5, 50, 90, 110, 150, 210, 450, 5, 110]) {
      if (fault === "restarts") flapping.kill();
      else if (fault === "is paused") flapping.pause();
      else if (fault === "is cut off") stage.isolate([flapping]);
      else stage.network.cut(leader.id, flapping.id);
      stage.world.run(away);
      stage.network.heal();
      flapping.process?.resume();
      flapping.start();
      stage.world.run(away / 3);
    }
    workload.isRunning = false;
    stage.settle();
    expect([stage.epoch, stage.timesReached("resumed session")]).toEqual([1, 0]);
  },
);

test("a promise that was lost with a disk helps no candidate to an epoch", () => {
  const stage = new Stage(5);
  const [old, ...others] = stage.cast;
  const candidateOf = () =>
    others.find(({ replica }) => replica?.replication.role instanceof Leader && replica.replication.role.epoch > 0);
  stage.isolate([old]);
  old.pause();
  stage.world.run(5000, () => candidateOf() !== undefined);
  const candidate = candidateOf() as Server;
  const role = replicaOf(candidate).replication.role as Leader;
  const forgetful = stage.servers[role.learners[0].id - 1];
  const [late, loyal] = others.filter((server) => server !== candidate && server !== forgetful);
  // Only one of them gets as far as a promise, and then the candidate sleeps.
  for (const server of [late, loyal]) stage.network.cut(candidate.id, server.id);
  const isPromised = () => role.learners.some(({ id, hasAcceptedEpoch }) => id === forgetful.id && hasAcceptedEpoch);
  expect(stage.world.run(50, isPromised)).toBe(true);
  candidate.pause();
  stage.isolate([candidate]);
  forgetful.losePower();
  emptyFolders(forgetful);
  // The old leader's quorum comes back to it, and vouches for the emptied server.
  for (const server of [forgetful, late, loyal]) stage.network.mend(old.id, server.id);
  for (const server of [forgetful, late, loyal]) stage.network.mend(server.id, old.id);
  for (const server of [late, loyal]) server.kill();
  for (const server of [forgetful, late, loyal]) server.start();
  stage.world.run(20);
  old.process?.resume();
  stage.settle([old, forgetful, late, loyal]);
  expect(stage.epoch).toBe(1);
  late.kill();
  stage.create(old, "/kept");
  for (const server of [old, forgetful, loyal]) stage.network.cut(server.id, late.id);
  for (const server of [old, forgetful, loyal]) stage.network.cut(late.id, server.id);
  stage.network.mend(candidate.id, late.id);
  stage.network.mend(late.id, candidate.id);
  candidate.process?.resume();
  late.start();
  stage.world.run(300);
  expect(replicaOf(late).store.persistent.acceptedEpoch).toBe(2);
  // Had the candidate opened its epoch, it would now win with a log that lacks the write.
  old.kill();
  stage.network.heal();
  stage.settle(others);
  expect(stage.has(candidate, "/kept")).toBe(true);
});

test("a voter that missed the end of a reconfig is brought up to date by the server that it removed", () => {
  const stage = new Stage(2, { reconfigEnabled: true });
  const [removed, heir] = stage.cast;
  const client = stage.clientOn(removed);
  stage.settle();
  client.send({ type: "reconfig", leaving: String(removed.id) });
  client.send({ type: "create", path: "/behind-it", data: "" });
  stage.world.run(1000, () => replicaOf(heir).replication.history.memberships.length > 1);
  stage.network.cut(removed.id, heir.id);
  stage.until("the reconfig", () => stage.timesReached("reconfig") === 1);
  stage.world.run(300);
  expect(replicaOf(removed).store.last).toBeGreaterThan(replicaOf(heir).store.last);
  stage.network.heal();
  stage.until("the heir to lead", () => stage.leader === heir);
  removed.kill();
  stage.create(heir, "/alone");
});

test("reconfig grows one server to three, and then removes the leader without closing a connection elsewhere", () => {
  const stage = new Stage(1, { reconfigEnabled: true });
  const [first] = stage.servers;
  for (const id of [2, 3]) stage.addServer(id, { ...membershipOf(1), members: [memberOf(1), memberOf(id)] }).start();
  stage.settle();
  const client = stage.clientOn(stage.servers[1]);
  const workload = stage.load(stage.servers[2]);
  const joining = [2, 3].map((id) => `server.${id}=${formatMember(memberOf(id))}`).join();
  expect(stage.ask(client, { type: "reconfig", joining })).toBe("Ok");
  expect(stage.ask(client, { type: "reconfig", leaving: "1" })).toBe("Ok");
  stage.until("a new leader", () => stage.epoch === 2);
  first.kill();
  workload.isRunning = false;
  stage.settle(stage.servers.slice(1));
  expect(stage.timesReached("resumed session")).toBe(0);
});

test.each([
  [1, 3],
  [3, 5],
])("editing zoo.cfg and restarting in turn grows %i to %i", (from, to) => {
  const stage = new Stage(from);
  const membership = membershipOf(to);
  const old = [...stage.servers];
  stage.create(old[0], "/kept");
  for (let id = from + 1; id <= to; id++) stage.addServer(id, membership).start();
  stage.settle();
  stage.onDown = (server) => stage.world.after(5, () => server.start());
  for (const server of old) {
    server.settings = { ...server.settings, membership };
    server.stop();
    stage.until("its restart", () => server.replica?.settings.membership === membership);
    stage.settle();
  }
  stage.onDown = () => {};
  for (const server of old.slice(0, (to - 1) / 2)) server.kill();
  stage.settle(stage.servers.filter(({ process }) => process));
  expect(stage.has(stage.servers[to - 1], "/kept")).toBe(true);
});

test("with groups and weights, weight decides and not number", () => {
  const weights = new Map([[1, 5]]);
  const stage = new Stage(5, {}, 1, { ...membershipOf(5), groups: new Map([[1, [1, 2, 3, 4, 5]]]), weights });
  const [heavy, ...light] = stage.servers;
  stage.isolate([heavy]);
  stage.world.run(1000);
  stage.create(heavy, "/alone");
  expect(light.filter((server) => server.isServing)).toEqual([]);
});

test("an observer neither leads nor makes a quorum", () => {
  const stage = new Stage(3, {}, 1, membershipOf(3, 2));
  for (const server of stage.servers.slice(1, 3)) server.kill();
  stage.world.run(2000);
  expect(stage.servers.filter((server) => server.isServing)).toEqual([]);
});

test("a leader whose disk stalls gives way", () => {
  const stage = new Stage(3);
  const [old, ...others] = stage.cast;
  stage.load(others[0]);
  old.disk.stalledUntil = Infinity;
  stage.until("a new epoch", () => stage.epoch === 2);
  stage.create(others[1], "/n");
  expect(replicaOf(old).whyNotServing()).toBe("it waits for its own disk");
});

test("an outsider cannot use up the epochs", () => {
  const stage = new Stage(3);
  const outsider = stage.addServer(4, membershipOf(4));
  outsider.start();
  stage.world.run(100, () => outsider.process?.isListening === true);
  replicaOf(outsider).store.save({ acceptedEpoch: 2 ** 31 - 1 });
  stage.world.run(1000);
  expect(stage.epoch).toBe(1);
  expect(outsider.logged.join("\n")).toContain("it is no member, and has accepted the far later epoch");
  stage.cast[0].kill();
  stage.until("a new epoch", () => stage.epoch === 2);
});

test("a founding that only an observer has logged keeps nobody from founding again", () => {
  const cluster = new Cluster(new World(1));
  const servers = [1, 2, 3, 4].map((id) => cluster.addServer(id, membershipOf(3, 1)));
  const [voters, observer] = [servers.slice(0, 3), servers[3]];
  for (const server of servers) server.start();
  cluster.world.onCount = (path) => {
    if (path === "epoch logged") for (const { disk } of voters) disk.stalledUntil = Infinity;
  };
  for (const { disk } of voters) disk.latency = 8;
  cluster.await("the observer's log", 1000, () => replicaOf(observer).store.durable > 0n);
  cluster.world.onCount = () => {};
  for (const server of voters) {
    server.kill();
    server.disk.medium.wipe();
    server.disk.mend();
    server.start();
  }
  cluster.await("a founding", 1000, () => servers.every(({ isServing }) => isServing));
  expect(cluster.world.counts.get("TRUNC")).toBe(1);
});

test("voters that are all empty found nothing while an observer has data, and say so", () => {
  const stage = new Stage(3, {}, 1, membershipOf(3, 1));
  const voters = stage.servers.slice(0, 3);
  stage.create(voters[0], "/n");
  for (const server of voters) emptyFolders(server);
  for (const server of voters) {
    server.start();
    stage.world.run(50);
  }
  stage.world.run(1000);
  for (const server of voters) expect(replicaOf(server).whyNotServing()).toContain("are empty, but server 4 has data");
});
