import { describe, expect, test } from "vitest";
import { READ_ONLY_ACL } from "../../src/protocol/records.ts";
import { encodeAcl } from "../../src/tree/acls.ts";
import { TreeCapture } from "../../src/tree/capture.ts";
import { ROOT } from "../../src/tree/nodes.ts";
import { membershipOf, SETTINGS } from "./cluster.ts";
import type { Server } from "./server.ts";
import { paths, replicaOf, SHORT_LOG, Stage } from "./stage.ts";

/** No two trees fit, however small. */
const ONE_TREE = { ...SHORT_LOG, limits: { ...SETTINGS.limits, treeBytes: 1 } };

describe("a follower without room for two trees", () => {
  /** It has dropped its tree for the leader's snapshot, whose end is held back. */
  function inMidSnapshot(settings = {}) {
    const stage = new Stage(3, { ...ONE_TREE, ...settings });
    const [leader, laggard, other] = stage.cast;
    stage.create(leader, ...paths("/old", 6));
    stage.settle();
    laggard.kill();
    stage.create(leader, ...paths("/new", 12));
    stage.world.run(40);
    laggard.start();
    const { database, replication } = replicaOf(laggard);
    stage.world.run(1000, () => replication.role !== undefined);
    const learner = replication.role;
    const endSnap = learner.endSnap.bind(learner);
    // The leader's DIFF would follow at once.
    Object.assign(learner, { endSnap() {}, batch() {}, commit() {} });
    stage.until("the tree to be dropped", () => !database.isWhole);
    return { stage, leader, laggard, other, database, learner, endSnap };
  }

  test("holds one, and saves and serves nothing of the other", () => {
    const { stage, laggard, database, learner, endSnap } = inMidSnapshot({ readOnlyMode: true });
    const { store } = replicaOf(laggard);
    const { newest } = store.snapshots;
    store.snapshots.request();
    stage.world.run(400);
    expect([database.tree.nodes.count, replicaOf(laggard).role]).toEqual([4, "looking"]);
    expect(store.snapshots.newest).toBe(newest);
    expect(stage.servers.flatMap(({ logged }) => logged).join()).not.toContain("differs");
    endSnap();
    learner.closed("the test is over");
    stage.settle();
    expect([stage.has(laggard, "/old0"), stage.has(laggard, "/new11")]).toEqual([true, true]);
  });

  test.each(["the link breaks", "the snapshot does not add up"])("gets its own back from disk when %s", (mishap) => {
    const { stage, leader, laggard, other, database, learner, endSnap } = inMidSnapshot();
    const { generation } = replicaOf(laggard).store.snapshots;
    if (mishap !== "the link breaks") {
      learner.takeSnapChunk(Buffer.concat([Buffer.of(3), Buffer.alloc(16)]));
      expect(endSnap).toThrow("digest");
    }
    for (const server of [leader, other]) server.kill();
    stage.until("the tree to be back", () => database.isWhole);
    expect([stage.has(laggard, "/old5"), stage.has(laggard, "/new0")]).toEqual([true, false]);
    expect(replicaOf(laggard).store.snapshots.generation).toBe(generation);
    stage.ledger.checkTree(laggard, replicaOf(laggard));
    other.start();
    stage.settle([laggard, other]);
  });

  test("keeps the root's ACL for the admin port", () => {
    const { database } = replicaOf(new Stage(1).servers[0]);
    const capture = new TreeCapture(database.tree);
    const chunk = Buffer.from(capture.next());
    capture.close();
    database.tree.storeAcl(ROOT, encodeAcl(READ_ONLY_ACL).wire);
    database.load({ zxid: 1n, clusterId: "", membership: "" }, () => {}, 1).add(chunk);
    expect([database.isWhole, database.report().rootAcl]).toEqual([false, READ_ONLY_ACL]);
  });
});

test("a snapshot that runs out of memory leaves no file, and another follows", () => {
  const stage = new Stage(1, { limits: { ...SETTINGS.limits, captureBytes: 1 } });
  const [server] = stage.servers;
  const client = stage.clientOn(server);
  const { store } = replicaOf(server);
  const takeSnapshot = store.takeSnapshot.bind(store);
  store.takeSnapshot = (head, source) => {
    store.takeSnapshot = takeSnapshot;
    const next = source.next.bind(source);
    source.next = () => (source.isAbandoned ? next() : Buffer.alloc(0));
    takeSnapshot(head, source);
    client.send({ type: "create", path: "/during", data: "" });
  };
  store.snapshots.request();
  stage.until("a snapshot", () => store.snapshots.newest !== undefined);
  expect([stage.timesReached("snapshot taken"), store.snapshots.newest.file.zxid]).toEqual([2, stage.ledger.last]);
  server.losePower();
  server.start();
  stage.settle();
});

test("the leader admits writes by the smallest voter, even while that is down, and by no observer", () => {
  const stage = new Stage(3, {}, 1, membershipOf(3, 1));
  const observer = stage.servers[3];
  const [leader, small] = stage.cast.filter((server) => server !== observer);
  const restart = (server: Server, maxTreeBytes: number) => {
    server.kill();
    server.settings = { ...server.settings, maxTreeBytes };
    server.start();
    stage.settle();
    stage.world.run(100);
  };
  const limit = () => replicaOf(stage.leader).state.sequencer.preparer.settings.maxTreeBytes;
  restart(observer, 1_000_000);
  expect(limit()).toBe(SETTINGS.maxTreeBytes);
  restart(small, 2_000_000);
  expect([limit(), replicaOf(leader).report().maxTreeBytes]).toEqual([2_000_000, 2_000_000]);
  small.kill();
  stage.world.run(500);
  expect(limit()).toBe(2_000_000);
  restart(small, 2 ** 31);
  expect(limit()).toBe(SETTINGS.maxTreeBytes);
});
