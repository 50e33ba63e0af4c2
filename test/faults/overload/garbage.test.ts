import { expect, test } from "vitest";
import { Op } from "../../../src/protocol/codes.ts";
import { type Reader, Writer } from "../../../src/protocol/jute.ts";
import { OPEN_ACL } from "../../../src/protocol/records.ts";
import { Random } from "../../support/random.ts";
import * as r from "../../support/requests.ts";
import { until } from "../../support/until.ts";
import { framed, HungUp, handshakeFrame } from "../../support/wire.ts";
import { dial, open, startProbed, times, withstands } from "./siege.ts";

const seed = process.env.SEED ?? "1";
const EDGE_INTEGERS = [0, 1, -1, -2, 255, 0xfffff, 2 ** 31 - 1, -(2 ** 31)];
/** Their replies wait for the log or for other servers. `Wire` lets a reply with a negative xid come out of turn. */
const ANSWERED_WHEN_READY: number[] = [Op.changes, Op.control];

const writes = [r.create2("/f/a", "x", { flags: 3 }), r.setData("/f", "x"), r.remove("/f/b"), r.create("/f/b")];
const SOUND_REQUESTS: r.Request[] = [
  ...writes,
  r.createTTL("/f/t", "x", 5),
  r.createContainer("/f/c"),
  r.setAcl("/f/b", [...OPEN_ACL, { perms: 1, scheme: "ip", id: "10.0.0.0/8" }]),
  r.multi([...writes, r.check("/f")]),
  r.multiRead([r.getData("/f"), r.getChildren("/f")]),
  r.getChildren2("/f", true),
  r.getEphemerals("/f"),
  r.sync("/f"),
  r.addWatch("/f", 1),
  r.removeWatches("/f", 3),
  r.setWatches(1n, { data: ["/f"], exists: ["/g"], children: ["/f"], recursive: ["/f"] }),
  r.addAuth("digest", "a:b"),
  r.reconfig({ joining: "server.4=127.0.0.1:1:2;3" }),
];

function mutated(bytes: Buffer, random: Random): Buffer {
  const overwritten = (patch: Buffer) => {
    const at = random.below(bytes.length - patch.length + 1);
    return Buffer.concat([bytes.subarray(0, at), patch, bytes.subarray(at + patch.length)]);
  };
  return random.weighted<Buffer>(
    [3, () => overwritten(new Writer().int(random.pick(EDGE_INTEGERS)).written())],
    [3, () => overwritten(random.bytes(1))],
    [1, () => bytes.subarray(0, random.below(bytes.length))],
    [1, () => random.bytes(random.below(60))],
  );
}

test("mutated requests get an answer or a hang-up, and the servers stay alike, also over a restart", async () => {
  await using ensemble = await startProbed({ size: 3, settings: { extendedTypesEnabled: true } });
  const random = new Random(seed);
  const outOfTurn: number[] = [Op.auth, Op.sasl, Op.closeSession];
  // The opcodes that only servers use among themselves are tried too.
  const opcodes = [...Object.values(Op).filter((op) => !outOfTurn.includes(op)), 0, 10, 23];
  await (await open(ensemble.servers[0])).ok(r.create("/f"));
  let [answered, strays] = [0, 0];
  await withstands(ensemble, async () => {
    for (let round = 0; round < 500; round++) {
      const wire = await open(random.pick(ensemble.servers), { timeout: 4000 });
      const requests = times(30, () => {
        const { op, body, xid } = random.pick(SOUND_REQUESTS);
        const decode = (reader: Reader) => reader.skip(reader.remaining);
        if (random.chance(5)) {
          const stray = random.pick(opcodes);
          return { op: stray, body, decode, xid: ANSWERED_WHEN_READY.includes(stray) ? -100 - strays++ : undefined };
        }
        return { op, body: mutated(body, random), xid, decode };
      });
      for (const outcome of await Promise.allSettled(requests.map((request) => wire.send(request)))) {
        if (outcome.status === "fulfilled") answered++;
        else expect(outcome.reason).toBeInstanceOf(HungUp);
      }
      await wire.send(r.closeSession()).catch(() => wire.close());
    }
  });
  expect(answered).toBeGreaterThan(3000);
  await ensemble.killAll();
  await ensemble.startAll();
  await until(async () => {
    const hashes = await Promise.all(ensemble.servers.map((server) => server.word("hash")));
    return /^[0-9a-f]+: \d+$/m.test(hashes[0]) && new Set(hashes).size === 1;
  });
});

test("other protocols and noise, on any of the three ports, cost nobody else anything", async () => {
  await using ensemble = await startProbed({ size: 3 });
  const random = new Random(seed);
  const noises = [
    () => Buffer.from("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"),
    () => Buffer.from("SSH-2.0-OpenSSH_9.2\r\n"),
    () => Buffer.concat([Buffer.of(0x16, 3, 1, 2, 0), random.bytes(512)]),
    () => new Writer().int(random.pick(EDGE_INTEGERS)).raw(random.bytes(40)).written(),
    () => mutated(handshakeFrame(), random),
    () => framed(random.bytes(random.below(100))),
    () => random.bytes(100_000),
  ];
  const ports = ensemble.servers.flatMap((server) => [server.port, server.quorumPort, server.electionPort]);
  await withstands(ensemble, async () => {
    for (let round = 0; round < 100; round++) {
      const strangers = await Promise.all(ports.map(dial));
      for (const { socket } of strangers) socket.end(random.pick(noises)());
      await Promise.all(strangers.map((stranger) => stranger.closed));
    }
  });
});
