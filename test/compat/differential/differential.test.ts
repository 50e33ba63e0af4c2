import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Ensemble } from "../../support/ensemble.ts";
import { ZOOKEEPER_3_8 } from "../../support/server-process.ts";
import { Player } from "./player.ts";
import { Script, SUPER_DIGEST } from "./script.ts";

/** `SEED=7` replays one script, and `SEEDS=500` runs more of them. */
const { SEED, SEEDS = 8 } = process.env;
const seeds = SEED ? [Number(SEED)] : Array.from({ length: Number(SEEDS) }, (_, index) => index + 1);
const STEPS = 200;

const properties = {
  "zookeeper.extendedTypesEnabled": true,
  "zookeeper.DigestAuthenticationProvider.superDigest": SUPER_DIGEST,
  // A sweep would spend zxids at times that the script does not choose.
  "znode.container.checkIntervalMs": 2 ** 30,
  // Thousands of writes, one after the other; durability has tests of its own.
  "zookeeper.forceSync": "no",
};

async function clientPorts(ensemble: Ensemble): Promise<number[]> {
  const leader = await ensemble.leader();
  const followers = ensemble.servers.filter((server) => server !== leader);
  return (followers.length > 0 ? followers : [leader]).map((server) => server.port);
}

const blame = (kind: string) => (cause: unknown) => Promise.reject(new Error(`${kind} failed a step`, { cause }));

describe.each([
  { name: "standalone", size: 1, seeds },
  { name: "through followers", size: 3, seeds },
  { name: "and as 3.8 does but for the listed changes", size: 1, seeds: seeds.slice(0, 2), classPath: ZOOKEEPER_3_8 },
])("Zabra answers as Apache ZooKeeper does, $name", ({ size, seeds, classPath }) => {
  let zabra: Ensemble;
  let oracle: Ensemble;

  beforeAll(async () => {
    zabra = await Ensemble.start({ size, properties });
    oracle = await Ensemble.start({ kind: "zookeeper", size, properties, classPath });
  });
  afterAll(() => Promise.all([zabra?.close(), oracle?.close()]));

  test.each(seeds)("seed %i", async (seed) => {
    const modern = !(await oracle.servers[0].word("srvr")).includes("version: 3.8.");
    await using ours = await Player.start(await clientPorts(zabra), modern);
    await using theirs = await Player.start(await clientPorts(oracle), modern);
    const everything: string[] = [];
    for (const [index, step] of new Script(seed, modern).steps(STEPS).entries()) {
      const [actual, expected] = await Promise.all([
        ours.play(step).catch(blame("Zabra")),
        theirs.play(step).catch(blame("ZooKeeper")),
      ]);
      expect(actual, `step ${index}, by session ${step.session}`).toEqual(expected);
      everything.push(...expected.flat());
    }
    // A script in which nearly everything fails would compare little.
    expect(everything.filter((line) => line.includes("-> Ok")).length).toBeGreaterThan(STEPS);
    expect(everything.filter((line) => line.startsWith("event")).length).toBeGreaterThan(STEPS / 10);
  });
});
