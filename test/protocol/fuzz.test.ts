import assert from "node:assert/strict";
import { expect, test } from "vitest";
import { Entry } from "../../src/contracts/forwarding.ts";

import { beginFrame, endFrame } from "../../src/contracts/frames.ts";
import { Code, Op } from "../../src/protocol/codes.ts";
import { Writer } from "../../src/protocol/jute.ts";
import { READ_ONLY_ACL } from "../../src/protocol/records.ts";
import type { Replica } from "../../src/replica/replica.ts";
import { type Message, PROTOCOL_VERSION, writeMessage } from "../../src/zab/messages.ts";
import { batchAfter } from "../storage/rig.ts";
import { EFFORT } from "../support/effort.ts";
import { EDGE_INTS, garble, inPieces } from "../support/garble.ts";
import { Random } from "../support/random.ts";
import * as requests from "../support/requests.ts";
import { bytesOf, CONNECT, framed, InMemoryEnsemble } from "./in-memory.ts";

function anyRequest(random: Random): requests.Request {
  const path = random.pick(["/", "/f", "/f", "/f/a", "/f/a/b", "/zookeeper/config", "/zookeeper/quota/f", "", null]);
  const number = random.pick(EDGE_INTS);
  const acl = random.pick([undefined, undefined, READ_ONLY_ACL, [{ perms: 31, scheme: "auth", id: "" }]]);
  const writes = [
    requests.create(path, "value", { flags: random.below(4) }),
    requests.create2(path, null, { acl }),
    requests.createContainer(path),
    requests.createTTL(path, "", number),
    requests.setData(path, "value"),
    requests.remove(path),
    requests.check(path, number),
    requests.checkNotExists(path, number),
    requests.createIfNotExists(path, "value", { flags: random.below(8) }),
    requests.removeRecursive(path, number),
    requests.deleteRecursive(path, number, BigInt(random.pick(EDGE_INTS))),
  ];
  const reads = [
    requests.getData(path, true),
    requests.getChildren(path, true),
    requests.filteredList(path, random.below(4)),
  ];
  return random.pick([
    ...writes,
    ...reads,
    requests.multi(random.some(3, () => random.pick(writes))),
    requests.multiRead(reads),
    requests.setAcl(path?.startsWith("/f") ? path : "/f", acl ?? null),
    ...[requests.exists, requests.getChildren2, requests.getAcl, requests.sync].map((request) => request(path)),
    ...[requests.getEphemerals, requests.getAllChildrenNumber].map((request) => request(path)),
    ...[requests.addWatch, requests.checkWatches, requests.removeWatches].map((request) => request(path, number)),
    requests.setWatches(BigInt(number), { data: [path], exists: [path], children: [path], recursive: [path] }),
    requests.addAuth(random.pick(["digest", "ip", "other"]), "user:password"),
    requests.reconfig({ joining: "server.9=127.0.0.1:91:92:observer", leaving: "8" }),
    requests.request(Op.changes, new Writer().string(path).long(BigInt(number)).int(random.pick(EDGE_INTS))),
    requests.request(Op.listChildren, new Writer().string(path).int(0).int(number).bool(true)),
    requests.request(random.pick([...Object.values(Op), number]), random.pick(writes).body),
  ]);
}

function assertWell(ensemble: InMemoryEnsemble): void {
  for (const replica of ensemble.replicas) {
    const session = ensemble.session(replica);
    assert.equal(ensemble.ask(session, requests.create("/zookeeper/well-", "", { flags: 3 })), Code.Ok);
    assert.equal(ensemble.ask(session, requests.closeSession()), Code.Ok);
  }
  assert.equal(new Set(ensemble.replicas.map(({ database }) => database.tree.digest)).size, 1);
}

test("a client's garbled frames cost that client an error or its connection, and nobody else anything", () => {
  const codes = new Set<number>();
  let hangUps = 0;
  for (let seed = 0; seed < EFFORT; seed++) {
    const random = new Random(seed);
    const ensemble = new InMemoryEnsemble(2, "extendedTypesEnabled=true", "reconfigEnabled=true");
    const bystanders = ensemble.replicas.map((replica) => ensemble.session(replica));
    for (let round = 0; round < 250; round++) {
      const frames = [CONNECT, ...random.some(12, () => bytesOf(anyRequest(random)))].map((sound, index) => {
        if (!random.chance(index === 0 ? 10 : 40)) return framed(sound);
        return random.chance(10) ? garble(random, framed(sound)) : framed(garble(random, sound));
      });
      const caller = ensemble.call(random.pick(ensemble.replicas), "client");
      caller.send(...(random.chance(10) ? inPieces(random, Buffer.concat(frames)) : frames));
      ensemble.settle().advance(round % 10 === 0 ? 50 : 0);
      caller.input.next();
      for (let reply = caller.input.next(); reply; reply = caller.input.next()) {
        codes.add(reply.view.getInt32(reply.offset + 12));
      }
      if (!caller.isOpen) hangUps++;
      caller.link.destroy();
    }
    for (const bystander of bystanders) assert.equal(ensemble.ask(bystander, requests.ping()), Code.Ok);
    assertWell(ensemble);
    expect(ensemble.replicas.map(({ frontend }) => frontend.connections.all.size)).toEqual([1, 1]);
  }
  expect([...codes]).toEqual(expect.arrayContaining([Code.Ok, Code.MarshallingError, Code.BadArguments]));
  expect(hangUps).toBeGreaterThan(0);
});

function encode(message: Message): Buffer {
  const out = new Writer();
  writeMessage(out, message);
  return out.written();
}

/** What a server that is not in the membership might say, in the order that gets it furthest. */
function strangersTalk(random: Random, { replication, database, store }: Replica): Buffer[] {
  const { last, commit, clusterId, loggedClusterId } = replication.history;
  const usually = <T>(sound: T, others: T[]) => (random.chance(85) ? sound : random.pick(others));
  const int = (sound: number) => usually(sound, EDGE_INTS);
  const zxid = (sound: bigint) => usually(sound, [0n, -1n, sound - 1n, sound + 1n, 2n ** 63n - 1n]);
  const session = random.pick([0n, ...database.tree.sessions.keys()]);
  const entry = () =>
    random.pick([
      new Writer().byte(Entry.open).int(int(4000)).int(int(9)),
      new Writer().byte(Entry.touch).long(session).int(int(4000)),
      new Writer().byte(Entry.claim).long(session).int(4000).buffer(Buffer.alloc(16)),
      new Writer()
        .byte(Entry.requests)
        .long(session)
        .int(4)
        .int(int(0))
        .int(int(1))
        .buffer(bytesOf(anyRequest(random))),
    ]);
  const letter = () => {
    const odd = () => random.pick<unknown>([null, -1, "x", [], [null], {}, [["0x1", {}]], ["0x1"], true]);
    const order = { act: random.pick(["kill", "limit", "lift", "set"]), sessions: odd(), target: odd(), name: odd() };
    const body = random.pick([odd(), { seconds: odd(), sort: odd() }, { order, operator: "x" }]);
    const service = random.pick(["count", "find", "settings", "learn", "order", "toString", odd()]);
    return Buffer.from(JSON.stringify({ id: usually<unknown>(1, [odd()]), service, body }));
  };
  const anything = (): Message =>
    random.pick<Message>([
      { type: "request", payload: entry().written() },
      { type: "request", payload: garble(random, entry().written()) },
      { type: "pong", round: int(1e6), applied: zxid(commit), digest: int(database.tree.digest) },
      { type: "ack", zxid: zxid(last) },
      { type: "barrier", id: int(1) },
      { type: "newEpoch", epoch: int(7) },
      { type: "commit", zxid: zxid(last) },
      { type: "snapEnd" },
      { type: "relay", server: int(1 + random.below(3)), payload: garble(random, letter()) },
      { type: "relay", server: int(1 + random.below(3)), payload: letter() },
      { type: "diverged", zxid: commit },
      { type: "handover", successor: 9, zxid: last },
    ]);
  const joining = { dataState: int(0), acceptedEpoch: int(store.persistent.acceptedEpoch), acceptedLeader: int(-1) };
  const opening: Message[] = [
    {
      type: "hello",
      version: int(PROTOCOL_VERSION),
      id: 9,
      member: usually("127.0.0.1:91:92", ["", ":", "[::"]),
      features: int(1),
      process: int(1),
    },
    {
      type: "followerInfo",
      ...joining,
      last: zxid(last),
      commit: zxid(commit),
      clusterId,
      loggedClusterId,
      needsSnapshot: usually(false, [true]),
      committed: zxid(commit),
      epochs: usually([], [[{ epoch: int(1), id: zxid(-2n), previous: zxid(0n) }]]),
    },
    { type: "ackEpoch", noticeEpoch: int(0), notices: int(0), heardCommit: zxid(0n) },
    { type: "ack", zxid: zxid(last) },
  ];
  return [...opening, ...random.some(8, anything)].map(encode).map((frame) => {
    const choice = random.below(100);
    if (choice < 90) return frame;
    if (choice < 92) return batchAfter(last, "garbage").bytes;
    if (choice < 94) return garble(random, frame);
    const out = new Writer();
    beginFrame(out, usually(frame[8], EDGE_INTS));
    return endFrame(out.raw(garble(random, frame.subarray(9))), 0).written();
  });
}

test.each([false, true])("a stranger's bytes on the peer ports stop no server (reconfigEnabled=%s)", (reconfig) => {
  let forwarding = 0;
  for (let seed = 0; seed < EFFORT; seed++) {
    const random = new Random(seed);
    const ensemble = new InMemoryEnsemble(3, `reconfigEnabled=${reconfig}`);
    for (let round = 0; round < 100; round++) {
      const leader = ensemble.awaitService().replicas.find(({ role }) => role === "leader");
      const replica = random.chance(80) ? leader : random.pick(ensemble.replicas);
      const sessions = replica.database.tree.sessions.size;
      const caller = ensemble.call(replica, random.chance(80) ? "quorum" : "election");
      const preamble = random.chance(5) ? random.bytes(random.below(40)) : new Writer().long(9n).written();
      try {
        for (const frame of [preamble, ...strangersTalk(random, replica)]) {
          caller.send(frame);
          ensemble.settle();
        }
        if (replica.database.tree.sessions.size > sessions) forwarding++;
        ensemble.advance(50);
        caller.link.destroy();
        if (round % 10 === 9) assertWell(ensemble.advance(100).awaitService());
      } catch (cause) {
        throw new Error(`seed ${seed}, round ${round}`, { cause });
      }
    }
  }
  expect(forwarding).toBeGreaterThan(0);
});
