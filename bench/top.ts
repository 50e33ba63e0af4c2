/**
 * What `zabra top` costs. One server takes a full load in short spells, by turns with and without an onlooker.
 *
 *     npx tsx bench/top.ts
 */
import { askControl } from "../src/client/control.ts";
import { connect } from "../src/client/index.ts";
import { HOST } from "../test/support/ports.ts";
import { contender, median, readsAndWrites, startWithKeys } from "./contenders.ts";
import { drive } from "./load.ts";

const PAIRS = 15;
const SECONDS = 1;

await using ensemble = await startWithKeys({
  ...contender("zabra", 1),
  settings: { "zabra.operator.me": `ip:${HOST}` },
});
await using operator = await connect(ensemble.hosts);
for (const [name, readShare] of Object.entries({ reads: 1, writes: 0 })) {
  const load = { ports: [ensemble.servers[0].port], seconds: SECONDS, next: readsAndWrites(readShare, 100) };
  const rate = async (isWatched: boolean): Promise<number> => {
    const top = isWatched && askControl(operator, "top", { seconds: SECONDS, sort: "requests", rows: 10 });
    return (await Promise.all([drive(load), top]))[0].perSecond;
  };
  await rate(true);
  const ratios: number[] = [];
  while (ratios.length < PAIRS) ratios.push((await rate(true)) / (await rate(false)));
  const percent = (ratio: number): string => `${(100 * ratio).toFixed(1)}%`;
  const range = `${percent(Math.min(...ratios))} to ${percent(Math.max(...ratios))}`;
  console.log(`Watched, ${name} keep ${percent(median(ratios))} of their throughput (${range})`);
}
