/** The loads, at size one. A refusal for want of memory and a hang-up on a greedy client are counted, and are no failure. */
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { AddWatchMode, Code, CreateFlag } from "../../src/protocol/codes.ts";
import type { Reader } from "../../src/protocol/jute.ts";
import { OPEN_ACL } from "../../src/protocol/records.ts";
import * as r from "../../test/support/requests.ts";
import type { Wire } from "../../test/support/wire.ts";
import { accepts, type Counts, inLanes, type Load, type Storm, times, unlessHungUp } from "./storm.ts";

const MIB = 2 ** 20;
/** This leaves a multi well under `jute.maxbuffer`. */
const MULTI_BYTES = 500_000;
const BYTES_PER_CREATE = 60;
/** A watch event's frame, without its path. */
const EVENT_BYTES = 32;

/** All paths of a load are equally long. */
const pathOf = (index: number, length = 16): string => `/storm/${String(index).padStart(length - 7, "0")}`;

/** Opens a session, and creates the parent of all the load's znodes. */
async function begin(storm: Storm): Promise<Wire> {
  const wire = await storm.open();
  await wire.ok(r.create("/storm"));
  return wire;
}

interface Nodes {
  first?: number;
  count: number;
  pathBytes?: number;
  valueBytes?: number;
  flags?: number;
}

/** Creates znodes in multis, and returns the numbers of those that were accepted. */
async function createAll(wire: Wire, { first = 0, count, pathBytes = 16, valueBytes = 0, flags }: Nodes) {
  const value = Buffer.alloc(valueBytes, "x");
  const each = Math.min(1000, Math.floor(MULTI_BYTES / (pathBytes + valueBytes + BYTES_PER_CREATE)));
  const created: number[] = [];
  await inLanes(Math.ceil(count / each), 3, async (turn) => {
    const numbers = times(Math.min(each, count - turn * each), (n) => first + turn * each + n);
    const creates = numbers.map((n) => r.create(pathOf(n, pathBytes), value, { flags }));
    if (await accepts(wire, r.multi(creates))) created.push(...numbers);
  });
  return created;
}

/** Has each client do the same at once. */
async function stampede(clients: Wire[], ...requests: r.Request[]): Promise<Counts> {
  const ask = (wire: Wire) => Promise.all(requests.map((request) => wire.code(request).catch(unlessHungUp)));
  const served = (await Promise.all(clients.map(ask))).filter((codes) =>
    codes.every((code) => code === Code.Ok),
  ).length;
  return { served, refused: clients.length - served };
}

async function massExpiry(storm: Storm, sessions: number, each: number, pathBytes?: number) {
  await begin(storm);
  const owners = await storm.doomedCrowd(sessions);
  let expired = 0;
  await inLanes(sessions, 2, async (n) => {
    const nodes = { first: n * each, count: each, pathBytes, flags: CreateFlag.ephemeral };
    const { length } = await createAll(owners[n], nodes);
    expired += length;
  });
  return async (): Promise<Counts> => {
    await storm.abandon(owners);
    await storm.emptied("/storm");
    return { expired, refused: sessions * each - expired };
  };
}

const restoreWatches: Load = {
  needsMiB: { zabra: 320, zookeeper: 700 },
  async prepare(storm) {
    const wire = await begin(storm);
    const data = (await createAll(wire, { count: 5000 })).map((n) => pathOf(n));
    const clients = await storm.crowd(storm.scaled(300));
    return () => stampede(clients, r.setWatches(wire.lastZxid, { data }));
  },
};

const listChildren: Load = {
  needsMiB: { zabra: 160, zookeeper: 500 },
  async prepare(storm) {
    await createAll(await begin(storm), { count: 40_000, pathBytes: 27 });
    const clients = await storm.crowd(storm.scaled(800));
    const decode = (reader: Reader) => {
      assert.equal(reader.int(), 40_000);
      reader.skip(reader.remaining);
    };
    return () => stampede(clients, { ...r.getChildren("/storm"), decode });
  },
};

const largeWrites: Load = {
  needsMiB: { zabra: 300, zookeeper: 900 },
  async prepare(storm) {
    await begin(storm);
    const clients = await storm.crowd(storm.scaled(600));
    return () => stampede(clients, r.setData("/storm", Buffer.alloc(900_000)));
  },
};

/** Each client sends 100 writes of 2 kB without waiting, which is far more than a server lets be in flight. */
const pipelinedWrites: Load = {
  needsMiB: { zabra: 200, zookeeper: 500 },
  async prepare(storm) {
    await begin(storm);
    const clients = await storm.crowd(storm.scaled(600));
    const write = r.setData("/storm", Buffer.alloc(2000));
    return () => stampede(clients, ...times(100, () => write));
  },
};

/** The multi is one step. With `earlierCreates` it finds the servers' code for creates compiled already. */
const fanOut = (earlierCreates: number): Load => ({
  needsMiB: { zabra: 160, zookeeper: 1500 },
  async prepare(storm) {
    const writer = await begin(storm);
    await createAll(writer, { first: 10_000, count: earlierCreates });
    const watchers = await storm.crowd(storm.scaled(500));
    await Promise.all(watchers.map((wire) => wire.ok(r.addWatch("/storm", AddWatchMode.recursive))));
    const paths = times(10_000, (n) => pathOf(n));
    // Parsing millions of events would take the CPU from the servers, so only their bytes are counted.
    const goals = watchers.map(({ socket }) => {
      socket.removeAllListeners("data").resume();
      return { socket, bytes: socket.bytesRead + paths.length * (EVENT_BYTES + paths[0].length) };
    });
    return async () => {
      assert(await accepts(writer, r.multi(paths.map((path) => r.create(path)))), "the multi was refused");
      await storm.until(() => goals.every(({ socket, bytes }) => socket.destroyed || socket.bytesRead >= bytes));
      const served = goals.filter(({ socket, bytes }) => socket.bytesRead === bytes).length;
      return { served, refused: watchers.length - served };
    };
  },
});

const slowDisk: Load = {
  needsMiB: { zabra: 50, zookeeper: 50 },
  slowDisks: true,
  async prepare(storm) {
    const disk = storm.disks.get(storm.leader);
    assert(disk);
    return async () => {
      let [written, isSlow] = [0, true];
      const writeInTurn = async () => {
        const wire = await storm.open();
        for (; isSlow; await sleep(10)) {
          await wire.ok(r.setData("/", ""));
          written++;
        }
      };
      disk.slowBy(storm.scaled(3000));
      const writing = (async () => {
        // A leader that hands over may hang up.
        while (isSlow) await writeInTurn().catch(unlessHungUp);
      })();
      await Promise.race([writing, sleep(storm.scaled(3000) + 2000)]);
      isSlow = false;
      const counts = { slowed: disk.heal(), written };
      assert(counts.slowed > 0, "no call of the leader was slowed");
      await writing;
      return counts;
    };
  },
};

const expireInSmallHeap: Load = {
  needsMiB: { zabra: 450, zookeeper: 700 },
  smallHeap: true,
  async prepare(storm) {
    const expire = await massExpiry(storm, storm.scaled(320), 1000, 600);
    return async () => {
      const counts = await expire();
      await storm.stopSpare();
      await storm.startSpare();
      return counts;
    };
  },
};

const floodWatches: Load = {
  needsMiB: { zabra: 100, zookeeper: 100 },
  smallHeap: true,
  async prepare(storm) {
    const wire = await storm.open();
    return async () => {
      let watches = 0;
      for (; watches < storm.scaled(8_000_000); watches += 10_000) {
        const exists = times(10_000, (n) => pathOf(watches + n));
        if ((await wire.code(r.setWatches(0n, { exists })).catch(unlessHungUp)) !== Code.Ok) break;
      }
      wire.close();
      return { watches };
    };
  },
};

/** 2,560 small changes to a node with an ACL of 900 kB, pipelined in requests of `each`. */
const largeAcl = (each: number): Load => ({
  needsMiB: { zabra: 150, zookeeper: 300 },
  seconds: 240,
  async prepare(storm) {
    const wire = await storm.open();
    const users = times(900, (n) => ({ perms: 1, scheme: "digest", id: `${String(n).padStart(980, "u")}:x` }));
    await wire.ok(r.create("/a", "", { acl: [...OPEN_ACL, ...users] }));
    const multi = r.multi(times(each, () => r.setData("/a", "")));
    return async () => {
      // A multi that is too large for a transaction's share of the memory gets BadArguments.
      const send = () => accepts(wire, multi, Code.BadArguments).catch(unlessHungUp);
      const outcomes = await Promise.all(times(storm.scaled(2560 / each), send));
      const served = outcomes.filter(Boolean).length;
      return { served, refused: outcomes.length - served };
    };
  },
});

const TREE_BYTES = 296 * MIB;

const takeSnapshot: Load = {
  needsMiB: { zabra: 760, zookeeper: 900 },
  // With a short log, a follower that stays away for three snapshots needs one itself.
  settings: (scale) => ({
    snapSizeLimitInKb: Math.ceil((TREE_BYTES * scale) / 3 / 1024),
    preAllocSize: Math.ceil(16_384 * Math.min(scale, 4)),
    "zabra.logRetainBytes": 0,
  }),
  zookeeperProperties: { "zookeeper.forceSnapshotSync": true },
  async prepare(storm) {
    const { leader, spare } = storm;
    const wire = await begin(storm);
    const filler = r.setData("/storm", Buffer.alloc(MULTI_BYTES));
    await wire.ok(filler);
    const valueBytes = 10_000;
    const { length } = await createAll(wire, { count: storm.scaled(TREE_BYTES / valueBytes), valueBytes });
    await storm.stopSpare();
    const isZabra = leader.kind === "zabra";
    const logs = () => (isZabra ? readdirSync(join(leader.dataDir, "zabra")).filter((f) => f.endsWith(".log")) : []);
    const reachingBack = logs();
    do await inLanes(4, 4, () => wire.ok(filler));
    while (logs().some((file) => reachingBack.includes(file)));
    return async () => {
      await storm.startSpare();
      assert(!isZabra || spare.log().includes("Taking a snapshot"), "the follower caught up without a snapshot");
      return { treeMiB: Math.round((length * valueBytes) / MIB) };
    };
  },
};

const fragment: Load = {
  needsMiB: { zabra: 170, zookeeper: 500 },
  settings: (scale, budgetBytes = Infinity) => {
    const limit = Math.ceil(64 * MIB * scale);
    // This setting overrules the budget, so it is left out where it would ask for more.
    return { "zabra.maxTreeBytes": limit < budgetBytes / 2 ? limit : undefined };
  },
  async prepare(storm) {
    const wire = await begin(storm);
    return async () => {
      let [first, keptBytes, refused] = [0, 0, 0];
      for (const valueBytes of times(20, (round) => Math.round(2000 * 1.18 ** round))) {
        const count = storm.scaled((16 * MIB) / valueBytes);
        const created = await createAll(wire, { first, count, valueBytes });
        const doomed = created.filter((n) => n % 8 !== 0).map((n) => r.remove(pathOf(n)));
        while (doomed.length > 0) assert(await accepts(wire, r.multi(doomed.splice(0, 1000))), "a delete was refused");
        keptBytes += created.filter((n) => n % 8 === 0).length * valueBytes;
        refused += count - created.length;
        first += count;
      }
      return { keptMiB: Math.round(keptBytes / MIB), refused };
    };
  },
};

export const LOADS = {
  "expire-50": {
    needsMiB: { zabra: 250, zookeeper: 600 },
    prepare: (storm) => massExpiry(storm, storm.scaled(50), 10_000),
  },
  "expire-500": {
    needsMiB: { zabra: 250, zookeeper: 600 },
    prepare: (storm) => massExpiry(storm, storm.scaled(500), 1000),
  },
  "long-paths": {
    needsMiB: { zabra: 150, zookeeper: 400 },
    prepare: (storm) => massExpiry(storm, 1, storm.scaled(2000), 16_400),
  },
  "restore-watches": restoreWatches,
  "list-children": listChildren,
  "large-writes": largeWrites,
  "pipelined-writes": pipelinedWrites,
  "fan-out": fanOut(0),
  "fan-out-warm": fanOut(20_000),
  "slow-disk": slowDisk,
  "expire-small-heap": expireInSmallHeap,
  "flood-watches": floodWatches,
  "large-acl": largeAcl(64),
  "large-acl-singly": largeAcl(1),
  snapshot: takeSnapshot,
  fragment,
} satisfies Record<string, Load>;

export type LoadName = keyof typeof LOADS;
