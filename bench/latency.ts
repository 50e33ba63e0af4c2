/**
 * Latency at a fixed, modest rate, beside Apache ZooKeeper. Requests go out on time whether or not earlier ones have been
 * answered. Half are writes, and readers and writers have sessions of their own, spread over all servers.
 *
 *     npx tsx bench/latency.ts [--seconds 5] [--only zabra|zookeeper]
 */
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { Ensemble } from "../test/support/ensemble.ts";
import { freePort, HOST } from "../test/support/ports.ts";
import { create, getData, setData, sync } from "../test/support/requests.ts";
import type { Kind } from "../test/support/server-process.ts";
import { Wire } from "../test/support/wire.ts";
import { contender, followersFirst, KEYS, KINDS, readsAndWrites } from "./contenders.ts";
import { drive } from "./load.ts";

const { values: flags } = parseArgs({
  options: { seconds: { type: "string", default: "5" }, only: { type: "string", default: KINDS.join() } },
});
/** The round trip is that between any two servers. Clients are next to their own. */
const LAYOUTS = [
  { size: 3, roundTripMs: 0, rates: [1000, 10_000] },
  { size: 3, roundTripMs: 1, rates: [1000] },
  { size: 5, roundTripMs: 1, rates: [1000] },
  { size: 3, roundTripMs: 30, rates: [1000] },
  { size: 5, roundTripMs: 30, rates: [1000] },
];
const WARM_UP_SECONDS = { zabra: 3, zookeeper: 12 };
const SESSIONS_PER_SERVER = 4;
const VALUE = Buffer.alloc(100, "x");

/** Node's timers count whole milliseconds, so the way back gets all of the round trip. */
async function relayTo(target: number, delayMs: number): Promise<number> {
  const relay = createServer({ noDelay: true }, (near) => {
    const far = connect({ host: HOST, port: target, noDelay: true });
    near.pipe(far);
    far.on("data", (chunk) => setTimeout(() => near.write(chunk), delayMs));
    near.on("error", () => {}).on("close", () => far.destroy());
    far.on("error", () => {}).on("close", () => setTimeout(() => near.destroy(), delayMs));
  });
  const port = await freePort();
  await once(relay.listen(port, HOST), "listening");
  relay.unref();
  return port;
}

async function startApart(kind: Kind, size: number, roundTripMs: number): Promise<Ensemble> {
  const ensemble = await Ensemble.create(contender(kind, size));
  for (const { id, quorumPort, electionPort } of roundTripMs > 0 ? ensemble.servers : []) {
    const port = await relayTo(quorumPort, roundTripMs);
    for (const other of ensemble.servers) {
      if (other.id !== id) other.configure({ [`server.${id}`]: `${HOST}:${port}:${electionPort}` });
    }
  }
  await ensemble.startAll();
  return ensemble;
}

async function openSessions({ servers }: Ensemble): Promise<Wire[]> {
  const ports = servers.flatMap(({ port }) => Array(SESSIONS_PER_SERVER).fill(port));
  const wires = await Promise.all(ports.map((port) => Wire.open(port, { timeout: 40_000 })));
  await Promise.all(wires.map((wire) => wire.ok(sync())));
  return wires;
}

async function measure(wires: Wire[], rate: number, seconds: number): Promise<number[][]> {
  const [reads, writes]: number[][] = [[], []];
  const answers: Promise<unknown>[] = [];
  const startedAt = performance.now();
  while (answers.length < rate * seconds) {
    const sentAt = performance.now();
    for (let sent = answers.length; sent < ((sentAt - startedAt) * rate) / 1000; sent++) {
      const session = sent % wires.length;
      const path = KEYS[sent % KEYS.length];
      const [request, waits] = session % 2 === 0 ? [getData(path), reads] : [setData(path, VALUE), writes];
      answers.push(wires[session].ok(request).then(() => waits.push(performance.now() - sentAt)));
    }
    await sleep(1);
  }
  await Promise.all(answers);
  return [reads, writes];
}

function percentiles(waits: number[]): string {
  waits.sort((a, b) => a - b);
  return [0.5, 0.99, 0.999].map((share) => waits[Math.ceil(waits.length * share) - 1].toFixed(1)).join(", ");
}

const printRow = (...cells: unknown[]): void => console.log(`| ${cells.join(" | ")} |`);
printRow("Servers", "Round trip, ms", "Per second", "Server", "Reads: p50, p99, p99.9 in ms", "Writes");
printRow(...Array(6).fill("---"));
for (const { size, roundTripMs, rates } of LAYOUTS) {
  for (const kind of flags.only.split(",") as Kind[]) {
    await using ensemble = await startApart(kind, size, roundTripMs);
    using founder = await Wire.open(ensemble.servers[0].port);
    await Promise.all(["/load", ...KEYS].map((path) => founder.ok(create(path, VALUE))));
    const wires = await openSessions(ensemble);
    const ports = await followersFirst(ensemble);
    await drive({ ports, depth: 16, seconds: WARM_UP_SECONDS[kind], next: readsAndWrites(0.5, VALUE.length) });
    for (const rate of rates) {
      await measure(wires, rate, 1);
      printRow(size, roundTripMs, rate, kind, ...(await measure(wires, rate, Number(flags.seconds))).map(percentiles));
    }
    for (const wire of wires) wire.close();
  }
}
