/** Faults that each lead to one rare path. Among other faults they would seldom get there, so they come first in a run. */
import { CreateFlag } from "../../src/protocol/codes.ts";
import type { Cluster } from "./cluster.ts";
import { spoilFile } from "./damage.ts";
import type { Faults } from "./faults.ts";
import type { Server } from "./server.ts";

const PATIENCE_MS = 400;

interface Scene {
  readonly cluster: Cluster;
  readonly faults: Faults;
  readonly leader: Server;
  readonly other: Server;
}

interface Opening {
  /** The path that it is aimed at. The other faults begin when that is reached, or after `limit` ms. */
  readonly path: string;
  readonly limit: number;
  readonly suits?: (cluster: Cluster) => boolean;
  readonly play: (scene: Scene) => void;
}

const OPENINGS: readonly Opening[] = [
  { path: "later epoch met", limit: 700, play: candidateDiesTwice, suits: ({ servers }) => servers.length > 2 },
  { path: "damage found while running", limit: 200, play: leaderServesFromDamage },
  { path: "older snapshot used", limit: 200, play: newestSnapshotIsDamaged },
  { path: "damage found at start", limit: 200, play: newestSegmentIsDamaged },
  { path: "stalled disk given up", limit: 500, play: diskStalls },
  { path: "slow disk handed over", limit: 900, play: leadersDiskStaysSlow },
  { path: "SessionMoved", limit: 100, play: clientOutrunsItsWrites },
  { path: "read-only session", limit: 600, play: readerIsCutOff, suits: ({ settings }) => !!settings.readOnlyMode },
  {
    path: "election won",
    limit: 300,
    play: leaderDiesInMidClose,
    suits: ({ settings }) => (settings.limits?.stepHeapBytes ?? Infinity) < 100,
  },
];

/** Waits for a whole ensemble, and then plays one of the openings. */
export function playOpening(cluster: Cluster, faults: Faults): void {
  const { clients, ledger, servers, world } = cluster;
  const isWhole = () =>
    servers.every(({ health, isServing }) => health === "sound" && isServing) &&
    clients.every(({ isConnected }) => isConnected);
  const leader = servers.length > 1 && world.run(PATIENCE_MS, isWhole) && cluster.leader;
  if (!leader) return;
  // Those that few runs suit are played in most of these.
  const weighted = OPENINGS.flatMap((one) => (!one.suits ? [one] : one.suits(cluster) ? [one, one] : []));
  const { path, limit, play } = world.dice.pick(weighted);
  const before = world.counts.get(path);
  world.note("fault", play.name);
  ledger.reportingTime = Infinity;
  play({ cluster, faults, leader, other: world.dice.pick(servers.filter((server) => server !== leader)) });
  world.run(limit, () => world.counts.get(path) !== before);
}

function isolate(faults: Faults, server: Server, duration: number): void {
  faults.cut((from, to) => from === server || to === server, duration);
}

function write({ clients }: Cluster): void {
  for (const client of clients) client.send({ type: "setData", path: "/", data: "opening" });
}

/** Each time it has chosen a new epoch that nobody else has heard of. The next leader then has an earlier one. */
function candidateDiesTwice({ faults, leader }: Scene): void {
  const killNext = (then: (candidate: Server) => void): void =>
    faults.onNext("epoch promised", (candidate) => {
      const saveTime = 3 * candidate.disk.latency;
      faults.cut((from) => from === candidate, saveTime + 1);
      faults.later(saveTime, () => {
        for (const { peer } of [...(candidate.process?.sockets ?? [])]) peer.reset();
        candidate.kill();
        then(candidate);
      });
    });
  const { process } = leader;
  faults.pause(leader, 400);
  killNext((candidate) => {
    candidate.start();
    killNext((again) => {
      isolate(faults, again, 160);
      process?.resume();
    });
  });
}

/** It finds the damage when it reads its files for a server that has been away. */
function leaderServesFromDamage({ cluster, faults, leader, other }: Scene): void {
  const spoilAll = (): void => {
    for (const name of leader.disk.files().keys()) {
      if (/\.(log|snapshot)$/.test(name)) spoilFile(leader, new RegExp(`^${name}$`), "zero");
    }
  };
  isolate(faults, other, 100);
  other.kill();
  write(cluster);
  faults.later(90, () => other.start());
  faults.later(99, () => faults.harm(spoilAll, leader));
}

function spoilNewest(server: Server, suffix: string): void {
  const names = [...server.disk.files().keys()].filter((name) => name.endsWith(suffix));
  server.kill();
  spoilFile(server, new RegExp(`^${names.sort().at(-1)}$`), "flip");
}

function newestSnapshotIsDamaged({ faults, other }: Scene): void {
  other.process?.enter(() => other.replica?.takeSnapshot());
  faults.later(100, () => faults.harm(() => spoilNewest(other, ".snapshot"), other));
}

/** There the damage has to be told from a torn write. */
function newestSegmentIsDamaged({ cluster, faults, other }: Scene): void {
  write(cluster);
  faults.later(60, () => faults.harm(() => spoilNewest(other, ".log"), other));
}

function diskStalls({ cluster, leader, other }: Scene): void {
  const { dice, now } = cluster.world;
  dice.pick([leader, other]).disk.stalledUntil = now + dice.between(350, 600);
  write(cluster);
}

/** No fsync takes long enough to count as a stall. */
function leadersDiskStaysSlow({ cluster, faults, leader: { disk } }: Scene): void {
  for (let at = 0; at < 800; at += 200) {
    faults.later(at, () => {
      disk.stalledUntil = cluster.world.now + 180;
      write(cluster);
    });
  }
}

/** Its writes are held up on their way to the leader, and arrive after it has resumed its session there. */
function clientOutrunsItsWrites({ cluster, faults, leader }: Scene): void {
  const client = cluster.clients.find(({ server }) => server !== leader);
  const left = client?.server;
  if (!client) return;
  faults.cut((from, to) => from === left && to === leader, cluster.world.dice.between(20, 60));
  for (const data of ["late", "later"]) client.send({ type: "setData", path: "/a", data });
  client.disconnect(true);
  client.connect(leader);
}

function readerIsCutOff({ cluster, faults, other }: Scene): void {
  isolate(faults, other, 500);
  faults.later(350, () => {
    const reader = cluster.addClient(300);
    reader.acceptsReadOnly = true;
    reader.connect(other);
    faults.later(30, () => {
      reader.send({ type: "getChildren2", path: "/" });
      reader.send({ type: "setData", path: "/", data: "refused" });
    });
  });
}

/** The session has lost some of its ephemerals by then, and its client tries to resume it. */
function leaderDiesInMidClose({ cluster, faults, leader }: Scene): void {
  const [client] = cluster.clients;
  const flags = CreateFlag.ephemeralSequential;
  for (let left = 5; left > 0; left--) client.send({ type: "create", path: "/owned", data: "", flags });
  client.send({ type: "closeSession" });
  faults.onNext("session closed in slices", () => leader.kill());
}
