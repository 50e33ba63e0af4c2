/**
 * How time and memory grow with the work: each case at its usual size and at ten times that.
 *
 *     npm run bench:growth -- [CASE ...] [--only zabra|zookeeper] [--scale 1|10]
 */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { Ensemble } from "../test/support/ensemble.ts";
import { create, exists, getData, ping, setData, sync } from "../test/support/requests.ts";
import type { Kind } from "../test/support/server-process.ts";
import { until } from "../test/support/until.ts";
import { Wire } from "../test/support/wire.ts";
import {
  contender,
  cpuSeconds,
  diskMiB,
  epochOf,
  fill,
  followersFirst,
  KEYS,
  KINDS,
  nodePath,
  readsAndWrites,
  residentMiB,
  secondsFor,
  startWithKeys,
} from "./contenders.ts";
import { drive, type NextRequest, requests } from "./load.ts";
import { inLanes } from "./storms/storm.ts";

type Figures = Record<string, number | string>;
const LONG_MS = 600_000;

const heapFor = (scale: number) => (scale > 1 ? "8g" : "2g");

async function inGroups<T>(count: number, size: number, task: (index: number) => Promise<T>): Promise<T[]> {
  const results: T[] = [];
  for (let start = 0; start < count; start += size) {
    const group = Array.from({ length: Math.min(size, count - start) }, (_, index) => task(start + index));
    for (const result of await Promise.all(group)) results.push(result);
  }
  return results;
}

async function idleCpuPercent(ensemble: Ensemble, seconds: number): Promise<number> {
  const total = () => ensemble.servers.reduce((sum, server) => sum + cpuSeconds(server), 0);
  const before = total();
  await sleep(seconds * 1000);
  return (100 * (total() - before)) / seconds / ensemble.servers.length;
}

async function empty(kind: Kind): Promise<Figures> {
  await using ensemble = await Ensemble.create(contender(kind, 1));
  const readySeconds = await secondsFor(() => ensemble.startAll());
  await sleep(2000);
  return { readySeconds, cpuPercent: await idleCpuPercent(ensemble, 5), residentMiB: residentMiB(ensemble.servers[0]) };
}

async function znodes(kind: Kind, scale: number): Promise<Figures> {
  await using ensemble = await startWithKeys(contender(kind, 1, heapFor(scale)));
  const [server] = ensemble.servers;
  const filled = await fill([server.port], scale * 1e6);
  const peakMiB = residentMiB(server, "VmHWM");
  await server.kill();
  const restartSeconds = await secondsFor(() => server.start().serving(LONG_MS));
  return { createsPerSecond: filled.perSecond, longestWaitMs: filled.maxMs, peakMiB, restartSeconds };
}

async function children(kind: Kind, scale: number): Promise<Figures> {
  await using ensemble = await startWithKeys(contender(kind, 1));
  const rate = async (next: NextRequest) =>
    (await drive({ ports: [ensemble.servers[0].port], count: scale * 100_000, next })).perSecond;
  const cycle = async (pathOf: (index: number) => string) => [
    await rate((out, index) => requests.create(out, pathOf(index), 100)),
    await rate((out, index) => requests.remove(out, pathOf(index))),
  ];
  await cycle(nodePath);
  const spread = await cycle(nodePath);
  const single = await cycle((index) => nodePath(index * KEYS.length));
  return { createRateUnderOneParent: single[0] / spread[0], deleteRateUnderOneParent: single[1] / spread[1] };
}

async function sessions(kind: Kind, scale: number): Promise<Figures> {
  await using ensemble = await Ensemble.start(contender(kind, 3));
  const ports = await followersFirst(ensemble);
  const wires = await inGroups(scale * 1000, 100, (index) => Wire.open(ports[index % 3], { timeout: 30_000 }));
  // Each pings every ten seconds, as a client with this timeout does.
  let pinged = 0;
  const pinger = setInterval(() => {
    for (let count = 0; count < scale * 10; count++) wires[pinged++ % wires.length].send(ping()).catch(() => {});
  }, 100);
  const cpuPercent = await idleCpuPercent(ensemble, 10);
  clearInterval(pinger);
  const leader = await ensemble.leader();
  const leaderMiB = residentMiB(leader);
  await leader.kill();
  const resume = async (index: number) => {
    const { session } = wires[index];
    wires[index] = await until(() => Wire.open(ports[index % 2], session).catch(() => undefined));
    assert.equal(wires[index].session.id, session.id, "a session has not survived");
  };
  // A client resumes its session only if it has lost its connection.
  const servedSeconds = await secondsFor(() =>
    inLanes(wires.length, 100, (index) => wires[index].send(sync()).catch(() => resume(index))),
  );
  for (const wire of wires) wire.close();
  await sleep(2000);
  const resumeSeconds = await secondsFor(() => inLanes(wires.length, 100, resume));
  for (const wire of wires) wire.close();
  return { cpuPercent, leaderMiB, servedSeconds, resumeSeconds };
}

async function watches(kind: Kind, scale: number): Promise<Figures> {
  await using ensemble = await startWithKeys(contender(kind, 3));
  const ports = await followersFirst(ensemble);
  const epoch = await epochOf(ensemble.servers[0]);
  const count = scale * 100_000;
  const heard = (wires: Wire[], events: number) =>
    new Promise<void>((resolve) => {
      let seen = 0;
      for (const wire of wires) wire.onMessage = (message) => "path" in message && ++seen === events && resolve();
    });

  const watchers = await inGroups(100, 100, () => Wire.open(ports[0], { timeout: 40_000 }));
  await inGroups(count, 10_000, (index) => watchers[index % 100].code(exists(nodePath(index), true)));
  const watchingMiB = residentMiB(await ensemble.follower(ensemble.servers.filter(({ port }) => port === ports[0])));
  const fireSeconds = await secondsFor(() => Promise.all([heard(watchers, count), fill(ports, count)]));

  const crowd = await inGroups(scale * 1000, 100, async (index) => {
    const wire = await Wire.open(ports[index % 3], { timeout: 40_000 });
    await wire.ok(getData("/load", true));
    return wire;
  });
  const fanOutSeconds = await secondsFor(() =>
    Promise.all([heard(crowd, crowd.length), crowd[0].ok(setData("/load", ""))]),
  );
  for (const wire of [...watchers, ...crowd]) wire.close();
  return { watchingMiB, fireSeconds, fanOutSeconds, elections: (await epochOf(ensemble.servers[0])) - epoch };
}

async function join(kind: Kind, scale: number): Promise<Figures> {
  await using ensemble = await Ensemble.create(contender(kind, 3, heapFor(scale)));
  const [newcomer, ...founders] = ensemble.servers;
  await Promise.all(founders.map((server) => server.start().serving()));
  const ports = await followersFirst(ensemble);
  using wire = await Wire.open(ports[0]);
  await Promise.all(["/load", ...KEYS].map((path) => wire.ok(create(path))));
  await fill(ports, scale * 1e6);
  const leader = await ensemble.leader(founders);
  const leaderPeakBeforeMiB = residentMiB(leader, "VmHWM");
  const joined = new AbortController();
  const [catchUpSeconds, load] = await Promise.all([
    secondsFor(() => newcomer.start().serving(LONG_MS)).finally(() => joined.abort()),
    drive({ ports, signal: joined.signal, next: readsAndWrites(0, 100) }),
  ]);
  return {
    catchUpSeconds,
    writesPerSecond: load.perSecond,
    leaderPeakBeforeMiB,
    leaderPeakMiB: residentMiB(leader, "VmHWM"),
  };
}

/** Full load for `scale` minutes. Each client creates, resizes and deletes its own nodes, in sizes that drift. */
async function churn(kind: Kind, scale: number): Promise<Figures> {
  await using ensemble = await startWithKeys(contender(kind, 3));
  const leader = await ensemble.leader();
  const epoch = await epochOf(leader);
  const live = 5000;
  const steps: number[] = [];
  const next: NextRequest = (out, index, client) => {
    const step = steps[client] ?? 0;
    steps[client] = step + 1;
    const size = Math.floor(Math.random() * (50 + 100 * ((index >> 20) % 10)));
    const turn = step < live ? step : live + Math.floor((step - live) / 3);
    const path = (age: number) => `${KEYS[client]}/node-${turn - age}`;
    const action = step < live ? 0 : (step - live) % 3;
    if (action === 0) requests.create(out, path(0), size);
    else if (action === 1) requests.set(out, path(live / 2), size);
    else requests.remove(out, path(live));
  };
  const samples: [number, number][] = [];
  const sampler = setInterval(() => samples.push([residentMiB(leader), diskMiB(leader)]), scale > 1 ? 60_000 : 10_000);
  const load = await drive({ ports: await followersFirst(ensemble), seconds: scale * 60 + 1, next });
  clearInterval(sampler);
  return {
    writesPerSecond: load.perSecond,
    residentMiB: samples.map(([resident]) => resident).join(" "),
    diskMiB: samples.map(([, disk]) => disk).join(" "),
    elections: (await epochOf(leader)) - epoch,
  };
}

const CASES: Record<string, (kind: Kind, scale: number) => Promise<Figures>> = {
  empty,
  znodes,
  children,
  sessions,
  watches,
  join,
  churn,
};
const { values: flags, positionals } = parseArgs({
  options: { only: { type: "string" }, scale: { type: "string" } },
  allowPositionals: true,
});
const show = (value: number | string) => (typeof value === "number" ? Number(value.toPrecision(3)) : `"${value}"`);

for (const name of positionals.length > 0 ? positionals : Object.keys(CASES)) {
  if (!CASES[name]) throw new Error(`There is no case ${name}. Choose from ${Object.keys(CASES).join(", ")}.`);
  for (const scale of name === "empty" ? [1] : flags.scale ? [Number(flags.scale)] : [1, 10]) {
    for (const kind of KINDS.filter((one) => one === (flags.only ?? one))) {
      const figures = await CASES[name](kind, scale).catch((error): Figures => {
        process.exitCode = 1;
        return { failed: error.message };
      });
      const line = Object.entries(figures).map(([key, value]) => `${key}=${show(value)}`);
      console.log(`${name} x${scale} ${kind}: ${line.join(" ")}`);
    }
  }
}
