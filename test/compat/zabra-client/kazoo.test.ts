import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { connect } from "../../../src/client/index.ts";
import { LeaderElection, Lock, ReadWriteLock } from "../../../src/recipes/index.ts";
import { track } from "../../recipes/stories.ts";
import { Ensemble } from "../../support/ensemble.ts";
import { Program } from "../../support/program.ts";
import { until } from "../../support/until.ts";

const RIVAL = fileURLToPath(new URL("kazoo_rival.py", import.meta.url));
const OURS = {
  lock: (zk, path, options) => new Lock(zk, path, options).acquire(),
  election: (zk, path, options) => new LeaderElection(zk, path, options).campaign(),
  read: (zk, path, options) => new ReadWriteLock(zk, path, options).acquireRead(),
  write: (zk, path, options) => new ReadWriteLock(zk, path, options).acquireWrite(),
};
/** Ours, the recipe of kazoo's that it excludes, and the patterns that docs/recipes.md gives for that. */
const PAIRS = [
  ["lock", "Lock", "-lock-"],
  ["election", "Lock", "-latch-"],
  ["write", "ReadLock", "__WRIT__"],
  ["write", "WriteLock", "__READ__ __WRIT__"],
  ["read", "WriteLock", "__READ__ __WRIT__"],
];

test.each(["zookeeper", "zabra"] as const)("Zabra's locks and kazoo's exclude each other on %s", async (kind) => {
  await using ensemble = await Ensemble.start({ kind });
  await using kazoo = new Program(["/usr/bin/python3", RIVAL, ensemble.hosts]);
  await using zk = await connect(ensemble.hosts);
  const acquire = async (line: string) => (await kazoo.ask(line, /held|refused/))[0];
  const release = () => kazoo.ask("", /released/);
  const attempt = (line: string) => acquire(line).finally(release);

  for (const [ours, theirs, patterns] of PAIRS) {
    const path = `/${ours}-${theirs}`;
    expect(await acquire(`${theirs} ${path}`)).toBe("held");
    const [rival] = await zk.getChildren(path);
    const waiting = track(OURS[ours](zk, path));
    await until(() => waiting.settled || zk.checkWatches(`${path}/${rival}`));
    expect(waiting.settled, `our ${ours} beside a ${theirs}`).toBe(false);
    await release();

    const held = await waiting.promise;
    expect(await attempt(`${theirs} ${path} ${patterns}`)).toBe("refused");
    // This is why kazoo needs the patterns, or we need its names.
    expect(await attempt(`${theirs} ${path}`)).toBe("held");
    await held.release();

    await using _asKazoo = await OURS[ours](zk, path, { nodeNames: "kazoo" });
    expect(await attempt(`${theirs} ${path}`)).toBe("refused");
  }

  expect(await acquire("ReadLock /shared")).toBe("held");
  expect(await new ReadWriteLock(zk, "/shared").tryAcquireRead()).toBeDefined();
});
