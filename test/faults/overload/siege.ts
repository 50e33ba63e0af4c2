import { expect, onTestFinished } from "vitest";
import { PoliteClient } from "../../../bench/storms/polite-client.ts";
import { inLanes } from "../../../bench/storms/storm.ts";
import { handovers, highestEpoch, longestTurnMs, probeTurns } from "../../../bench/storms/vitals.ts";
import { Ensemble, type EnsembleOptions } from "../../support/ensemble.ts";
import type { Request } from "../../support/requests.ts";
import type { ServerProcess } from "../../support/server-process.ts";
import { until } from "../../support/until.ts";
import { type Handshake, Wire } from "../../support/wire.ts";

export { times } from "../../../bench/storms/storm.ts";

export const MIB = 2 ** 20;
/** In CPU time of the main thread, which other processes do not add to. It leaves room for a slow processor. */
export const TURN_LIMIT_MS = 400;

interface Terms {
  /** Where the polite client connects. */
  server?: ServerProcess;
  /** For each server. A scenario about memory asks for several times as much. */
  memoryLimit?: number;
}

/** Starts servers that record their turns. */
export async function startProbed(options?: EnsembleOptions): Promise<Ensemble> {
  const ensemble = await Ensemble.create(options);
  onTestFinished(() => ensemble.killAll());
  for (const server of ensemble.servers) probeTurns(server);
  await ensemble.startAll();
  return ensemble;
}

/** Runs a scenario. It must bring no election and no exit, turns and memory are bounded, and a polite client is served. */
export async function withstands({ servers }: Ensemble, scenario: () => Promise<unknown>, terms: Terms = {}) {
  const { server = servers[0], memoryLimit = 400 * MIB } = terms;
  const epoch = await epochNow(servers);
  await using polite = new PoliteClient([server]);
  await polite.ready();
  await polite.start();
  const began = Date.now();
  await scenario();
  expect(await polite.stop(), "the polite client").toMatchObject({ unanswered: 0, refused: 0, hangUps: 0 });
  for (const each of servers) {
    expect(each.running, each.log().slice(-2000)).toBe(true);
    expect(each.peakResidentBytes() / MIB, `MiB of server ${each.id}`).toBeLessThan(memoryLimit / MIB);
  }
  // The log is written ten times a second, so the scenario's last turn may be yet to come.
  const ended = Date.now();
  await until(() => servers.every((each) => longestTurnMs([each], ended) !== undefined));
  expect(longestTurnMs(servers, began), "the longest turn").toBeLessThan(TURN_LIMIT_MS);
  expect(await epochNow(servers), "the epoch, less handovers").toBe(epoch);
}

async function epochNow(servers: ServerProcess[]): Promise<number> {
  const [epoch] = await until(async () => {
    const highest = await highestEpoch(servers);
    return highest >= 0 && [highest];
  });
  return epoch - handovers(servers);
}

export async function dial(port: number): Promise<Wire> {
  const wire = await Wire.dial(port);
  onTestFinished(() => wire.close());
  return wire;
}

export async function open(server: ServerProcess, handshake?: Handshake): Promise<Wire> {
  const wire = await dial(server.port);
  await wire.handshake(handshake);
  return wire;
}

/** Sends `count` requests that must succeed, `window` of them at a time. */
export function pump(wire: Wire, count: number, window: number, request: (index: number) => Request) {
  return inLanes(count, window, (index) => wire.ok(request(index)));
}
