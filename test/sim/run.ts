/** One seed: it picks an ensemble and a mix of faults, lets clients work under them, heals, and demands progress. */
import { CALM_SETTINGS, Calm, smallLimits } from "./calm.ts";
import { Cluster, membershipOf, SETTINGS } from "./cluster.ts";
import { STORM_UNIT_MS } from "./costs.ts";
import { DELAYS_REPORTS, Faults } from "./faults.ts";
import { FeedCheck } from "./feed.ts";
import { isMajority } from "./ledger.ts";
import { playOpening } from "./openings.ts";
import { grouped, Operator } from "./operator.ts";
import type { Server } from "./server.ts";
import { takeOver } from "./takeover.ts";
import { brief } from "./trace.ts";
import { Workload } from "./workload.ts";
import { type Dice, Violation, World } from "./world.ts";

const VOTERS = [1, 1, 2, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 4, 5, 5, 5];
const PROGRESS_MS = 40 * SETTINGS.leaderTimeout;
/** In this share of the runs nothing goes wrong but for storms, and in this share of the others a storm is added. */
const CALM_SHARE = 0.1;
const STORMY_SHARE = 0.06;
/** This share begins with a fault that is aimed at a rare path. */
const OPENING_SHARE = 0.7;

export interface Outcome {
  readonly counts: ReadonlyMap<string, number>;
  readonly failure?: string;
}

export function runSeed(seed: number, trace?: (line: string) => void): Outcome {
  const world = new World(seed, trace);
  try {
    if (world.dice.chance(CALM_SHARE)) simulateStorms(world);
    else simulate(world);
    return { counts: world.counts };
  } catch (error) {
    const { message, stack } = error as Error;
    return {
      counts: world.counts,
      failure: `at ${world.now.toFixed(2)} ms, ${error instanceof Violation ? message : stack}`,
    };
  }
}

function chooseSettings(dice: Dice) {
  const sizes = dice.chance(0.4) ? smallLimits(dice.pick([20, 20, 1000])) : { limits: SETTINGS.limits };
  return {
    reconfigEnabled: dice.chance(0.25),
    readOnlyMode: dice.chance(0.2),
    linearizableReads: dice.chance(0.15),
    transactionsPerEpoch: dice.chance(0.15) ? 8 + dice.below(40) : undefined,
    globalOutstandingLimit: dice.pick([2, 8, 1000, 1000]),
    snapCount: dice.pick([6, 12, 30, 100_000]),
    snapRetainCount: dice.pick([1, 1, 2, 3]),
    preAllocBytes: dice.pick([300, 300, 1000, 8000]),
    logRetainBytes: dice.pick([0, 0, 0, 3000]),
    purge: dice.chance(0.9),
    ...(dice.chance(0.25) ? { leaderTimeout: 160, suspectLeaderAfter: 45 } : {}),
    ...sizes,
    // Without room for two trees, a server drops its own while it takes a snapshot.
    limits: { ...sizes.limits, treeBytes: dice.pick([1, SETTINGS.limits.treeBytes]) },
  };
}

function simulate(world: World): void {
  const { dice } = world;
  const cluster = new Cluster(world, chooseSettings(dice));
  const faults = new Faults(cluster);
  const voters = dice.chance(0.03) ? dice.pick([6, 7, 7]) : dice.pick(VOTERS);
  const plain = membershipOf(voters, dice.pick([0, 0, 0, 0, 0, 0, 1, 1, 2]));
  const membership = dice.chance(0.1) ? grouped(plain, dice) : plain;
  const operator = new Operator(cluster, faults, membership);
  world.note("plan", `${voters} voters, ${plain.members.length - voters} observers, ${brief(cluster.settings)}`);
  world.note("plan", `groups ${brief([...membership.groups])}, weights ${brief([...membership.weights])}`);

  cluster.turnTime = dice.pick([0.02, 0.2, 1]);
  const isStormy = dice.chance(STORMY_SHARE);
  cluster.unitCost = isStormy ? STORM_UNIT_MS : dice.pick([0, 0.05, STORM_UNIT_MS]);
  cluster.snapshotTurns = dice.pick([0, 4, 16]);
  cluster.network.latency = dice.pick([0.2, 1, 4]);
  cluster.network.fragmentation = dice.pick([0, 0, 0.1]);
  cluster.network.backPressure = dice.pick([0, 0, 0.1]);
  for (const { id } of membership.members) cluster.addServer(id, membership).disk.latency = dice.pick([0.3, 2, 2, 8]);
  const isTakenOver = dice.chance(0.08);
  if (isTakenOver) takeOver(cluster, membership);
  for (const server of cluster.servers) world.after(dice.below(20), () => server.start());

  const workload = new Workload(cluster);
  workload.thinkTime = dice.pick([40, 80, 160]);
  const hasRoom = cluster.settings.limits?.transactionBytes === SETTINGS.limits.transactionBytes;
  workload.valueBytes = hasRoom && dice.chance(0.02) ? 200_000 : dice.pick([20, 300]);
  workload.closing = dice.pick([0, 0.03]);
  for (let left = 2 + dice.below(3); left > 0; left--) {
    const client = cluster.addClient(dice.pick([150, 300, 600]));
    client.acceptsReadOnly = dice.chance(0.5);
    if (dice.chance(0.25)) client.feed = new FeedCheck(cluster, client.name, dice.pick(["/", "/a", "/a/x"]));
    workload.drive(client, left === 3 ? dice.pick([0, 0.6]) : 0.65);
  }

  const share = dice.pick([0.1, 0.25, 0.5]);
  const mix = Object.keys(faults.kinds).filter(() => dice.chance(share));
  if (!mix.some((kind) => DELAYS_REPORTS.test(kind))) cluster.ledger.reportingTime = SETTINGS.heartbeatInterval;
  faults.ambush = dice.pick([0, 0, 0.05, 0.2]);
  world.note("plan", `faults: ${mix.join(", ")}`);
  const grows = !cluster.settings.reconfigEnabled && membership.groups.size === 0 && dice.chance(0.06);
  if (dice.chance(isTakenOver ? 0.2 : 0.85)) world.run(PROGRESS_MS, () => cluster.ledger.last > 0n);
  const plannedEnd = world.now + dice.between(400, 1400);
  if (!isTakenOver && dice.chance(OPENING_SHARE)) playOpening(cluster, faults);
  if (isStormy) faults.storms.begin(dice.pick(Object.keys(faults.storms.kinds)));
  const pace = dice.pick([40, 100, 200]);
  for (const end = Math.max(plannedEnd, world.now + 300); world.now < end; world.run(dice.fraction() * pace)) {
    if (mix.length > 0) faults.inject(dice.pick(mix));
    if (cluster.settings.reconfigEnabled && dice.chance(0.5)) operator.reconfigure();
    if (grows && dice.chance(0.5)) operator.grow();
  }

  workload.closing = 0;
  if (dice.chance(0.5)) healQuorum(cluster, faults);
  faults.heal(cluster.servers);
  // An operator finishes a rolling restart, and only a restart finds damage that nothing has read.
  for (const { process, settings, id } of cluster.servers) {
    const isStale = grows && process?.replica.settings.membership !== settings.membership;
    if (isStale || !process?.hasSeenHarm) cluster.servers[id - 1].stop();
  }
  awaitWrite(cluster, cluster.servers);
  workload.isRunning = false;
  converge(cluster, operator);
}

/** A healthy ensemble must come through storms without an election. */
function simulateStorms(world: World): void {
  const { dice } = world;
  const own = {
    ...smallLimits(dice.pick([1000, 20_000, 2 ** 30])),
    reconfigEnabled: false,
    transactionsPerEpoch: undefined,
  };
  const cluster = new Cluster(world, { ...chooseSettings(dice), ...CALM_SETTINGS, ...own });
  const faults = new Faults(cluster);
  const { storms } = faults;
  const membership = membershipOf(dice.pick([2, 3, 3, 3, 5]), dice.pick([0, 0, 1]));
  const operator = new Operator(cluster, faults, membership);
  world.note("plan", `storms only, ${membership.members.length} servers, ${brief(cluster.settings)}`);
  cluster.network.latency = dice.pick([0.2, 1]);
  for (const { id } of membership.members) cluster.addServer(id, membership).start();
  cluster.await("an ensemble", PROGRESS_MS, () => cluster.servers.every(({ isServing }) => isServing));

  cluster.calm = new Calm(cluster, storms);
  const workload = new Workload(cluster);
  workload.thinkTime = 160;
  for (let left = 2; left > 0; left--) workload.drive(cluster.addClient(dice.pick([150, 600])));
  for (const kind of dice.shuffled(Object.keys(storms.kinds)).slice(0, 2)) {
    storms.begin(kind);
    cluster.await(`the end of the ${kind}`, PROGRESS_MS, () => !storms.isRaging);
  }
  workload.isRunning = false;
  converge(cluster, operator);
  world.count("calm in storms");
}

/** The other servers stay as they are: down, paused, stalled or half cut off. */
function healQuorum(cluster: Cluster, faults: Faults): void {
  const suffices = (ids: number[]): boolean => faults.memberships.every((one) => isMajority(one, ids));
  let core = cluster.servers.filter(({ health }) => health === "sound").map(({ id }) => id);
  if (!suffices(core)) return;
  for (const id of cluster.world.dice.shuffled(core)) {
    const fewer = core.filter((other) => other !== id);
    if (suffices(fewer)) core = fewer;
  }
  const healed = cluster.servers.filter(({ id }) => core.includes(id));
  faults.heal(healed);
  awaitWrite(cluster, healed);
  cluster.world.count("progress with a bare quorum");
}

function awaitWrite(cluster: Cluster, hosts: readonly Server[]): void {
  const probe = cluster.addClient(900);
  probe.hosts = hosts;
  cluster.await(`a write once ${hosts.map(({ name }) => name)} are healed`, PROGRESS_MS, () => {
    if (probe.isConnected && probe.outstanding === 0) probe.send({ type: "setData", path: "/", data: "probe" });
    return probe.acknowledgedWrites > 0;
  });
  probe.send({ type: "closeSession" });
  probe.vanish();
}

function converge(cluster: Cluster, operator: Operator): void {
  const { clients, ledger, servers, world } = cluster;
  const members = () => servers.filter(({ id }) => operator.membership.members.some((member) => member.id === id));
  if (world.dice.chance(0.2)) {
    for (const client of clients) client.vanish();
    // With a short epoch, one expiry can end it, and the next gives the other sessions a full timeout.
    const open = () => [...ledger.sessions.values()].filter(({ closedAt }) => !closedAt);
    for (let left = open(); left.length > 0; left = open()) {
      cluster.await("another session to expire", PROGRESS_MS, () => left.some(({ closedAt }) => closedAt));
    }
  }
  cluster.await("every member to serve the whole history", PROGRESS_MS, () =>
    members().every(
      ({ replica, health }) => replica?.serving && health === "sound" && replica.database.zxid === ledger.last,
    ),
  );
  for (const server of members()) if (server.replica) ledger.checkTree(server, server.replica);
}
