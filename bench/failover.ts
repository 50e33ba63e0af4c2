/**
 * What stock clients on the two followers see when the leader of three servers is lost. Zabra and Apache ZooKeeper get
 * the same zoo.cfg (tickTime=2000, syncLimit=5) and the same clients. It prints the median gap, and the worst counts.
 *
 *     npm run bench:failover -- [--rounds 3] [--only zabra] [--clients kazoo,Java,Zabra]
 */
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { STRIKES, type Testimony, WITNESSES, Witness } from "../test/compat/elections/witnesses.ts";
import { Ensemble } from "../test/support/ensemble.ts";
import type { Kind } from "../test/support/server-process.ts";
import { contender, KINDS, median } from "./contenders.ts";

const { values: flags } = parseArgs({
  options: {
    rounds: { type: "string", default: "3" },
    only: { type: "string", default: KINDS.join() },
    clients: { type: "string", default: Object.keys(WITNESSES).join() },
  },
});
/** The clients write for this long before the leader is struck, and again after it, in case a second gap follows. */
const SETTLE_MS = 1000;

async function observe(ensemble: Ensemble, client: string, signal: NodeJS.Signals): Promise<Testimony> {
  const leader = await ensemble.leader();
  const followers = ensemble.servers.filter((server) => server !== leader).map(({ address }) => address);
  await using witness = new Witness(client as keyof typeof WITNESSES, followers);
  await witness.testify();
  await sleep(SETTLE_MS);
  await witness.testify();
  leader.signal(signal);
  await sleep(SETTLE_MS);
  const testimony = await witness.testify();
  await leader.restart();
  return testimony;
}

const printRow = (...cells: unknown[]): void => console.log(`| ${cells.join(" | ")} |`);
printRow("Server", "Client", "The leader is", "Dropped, of 8", "Errors", "Longest gap, ms (range)");
printRow(...Array(6).fill("---"));
for (const kind of flags.only.split(",") as Kind[]) {
  await using ensemble = await Ensemble.start(contender(kind, 3));
  for (const client of flags.clients.split(",")) {
    for (const [name, signal] of Object.entries(STRIKES)) {
      const rounds: Testimony[] = [];
      while (rounds.length < Number(flags.rounds)) rounds.push(await observe(ensemble, client, signal));
      const all = (key: keyof Testimony): number[] => rounds.map((round) => round[key]);
      const gap = `${median(all("gapMs"))} (${Math.min(...all("gapMs"))} to ${Math.max(...all("gapMs"))})`;
      printRow(kind, client, name, Math.max(...all("dropped")), Math.max(...all("errors")), gap);
    }
  }
}
