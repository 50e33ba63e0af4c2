/**
 * What `zabra top` costs. Two servers take a full load at the same time, and an onlooker goes from one to the other each
 * second. So whatever slows the machine slows both, and what is left is the onlooker's cost.
 *
 *     npx tsx bench/top.ts
 */
import { readFileSync } from "node:fs";
import { askControl } from "../src/client/control.ts";
import { connect } from "../src/client/index.ts";
import { HOST } from "../test/support/ports.ts";
import type { ServerProcess } from "../test/support/server-process.ts";
import { contender, median, readsAndWrites, startWithKeys } from "./contenders.ts";
import { drive } from "./load.ts";

const WARM_UP_ROUNDS = 4;
const ROUNDS = 80;

const options = { ...contender("zabra", 1), settings: { "zabra.operator.me": `ip:${HOST}` } };
await using first = await startWithKeys(options);
await using second = await startWithKeys(options);
await using firstOperator = await connect(first.hosts);
await using secondOperator = await connect(second.hosts);
const servers = [first.servers[0], second.servers[0]];

/** Requests so far, and the main thread's nanoseconds, which are what bounds a server's throughput. */
async function meterOf(server: ServerProcess): Promise<number[]> {
  const requests = Number(/Received: (\d+)/.exec(await server.word("srvr"))?.[1]);
  return [requests, Number.parseInt(readFileSync(`/proc/${server.pid}/schedstat`, "utf8"), 10)];
}

/** The first server's time for a request, as a multiple of the second's. */
async function ratioWhileWatching(operator: typeof firstOperator): Promise<number> {
  const before = await Promise.all(servers.map(meterOf));
  await askControl(operator, "top", { seconds: 1, sort: "requests", rows: 10 });
  const after = await Promise.all(servers.map(meterOf));
  const [one, other] = after.map(
    ([requests, time], index) => (time - before[index][1]) / (requests - before[index][0]),
  );
  return one / other;
}

for (const [name, readShare] of Object.entries({ reads: 1, writes: 0 })) {
  const done = new AbortController();
  const next = readsAndWrites(readShare, 100);
  const loads = servers.map(({ port }) => drive({ ports: [port], signal: done.signal, next }));
  const costs: number[] = [];
  while (costs.length < WARM_UP_ROUNDS + ROUNDS) {
    costs.push(Math.sqrt((await ratioWhileWatching(firstOperator)) / (await ratioWhileWatching(secondOperator))) - 1);
  }
  done.abort();
  const perSecond = Math.round((await Promise.all(loads))[0].perSecond);
  const sorted = costs.slice(WARM_UP_ROUNDS).sort((a, b) => a - b);
  const percent = (share: number): string => `${(100 * share).toFixed(1)}%`;
  const middle = `${percent(sorted[ROUNDS / 4])} to ${percent(sorted[(3 * ROUNDS) / 4 - 1])}`;
  console.log(`At ${perSecond} ${name} a second, top costs ${percent(median(sorted))} (the middle half: ${middle})`);
}
