import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { connect } from "../../../src/client/index.ts";
import { holds, track } from "../../recipes/stories.ts";
import { Ensemble } from "../../support/ensemble.ts";
import { Program } from "../../support/program.ts";
import { until } from "../../support/until.ts";
import { curatorProgram } from "../stock-clients/curator.ts";

const RIVAL = fileURLToPath(new URL("CuratorRival.java", import.meta.url));
const PAIRS = [
  ["lock", "mutex"],
  ["election", "latch"],
  ["read lock", "write"],
  ["write lock", "read"],
  ["semaphore", "semaphore"],
];

test.each(["zookeeper", "zabra"] as const)("Zabra's recipes and Curator's exclude each other on %s", async (kind) => {
  await using ensemble = await Ensemble.start({ kind });
  await using curator = new Program([...curatorProgram(RIVAL), ensemble.hosts]);
  await using zk = await connect(ensemble.hosts);
  /** A contender that has set its watch has looked at the line, and decided to wait. */
  const watchers = async (path: string) => {
    const blocks = (await ensemble.servers[0].word("wchp")).split(/^(?=\/)/m);
    return (
      blocks
        .filter((block) => block.startsWith(path))
        .join("")
        .match(/0x\w+/g) ?? []
    );
  };
  const own = `0x${zk.sessionId.toString(16)}`;

  for (const [ours, theirs] of PAIRS) {
    const path = `/${theirs}`;
    const first = await holds[ours].take(zk, path);
    curator.type(`${theirs} ${path}`);
    // wchp leaves out the child watch that Curator's semaphore sets, but its lease shows.
    if (theirs === "semaphore") await until(async () => (await zk.getChildren(`${path}/leases`)).length === 2);
    else await until(async () => (await watchers(path)).some((session) => session !== own), 60_000);
    await zk.multi([]);
    expect(curator.output.match(/held/g) ?? []).toHaveLength(PAIRS.findIndex(([name]) => name === ours));
    await first.release();
    await curator.waitFor(/held/);

    const second = track(holds[ours].take(zk, path));
    await until(async () => (await watchers(path)).includes(own) || (await zk.checkWatches(`${path}/leases`)));
    await zk.multi([]);
    expect(second.settled).toBe(false);
    curator.type("release");
    await (await second.promise).release();
  }
});
