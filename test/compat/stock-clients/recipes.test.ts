import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { Ensemble } from "../../support/ensemble.ts";
import { Program } from "../../support/program.ts";
import { curatorProgram } from "./curator.ts";

const beside = (name: string) => fileURLToPath(new URL(name, import.meta.url));

test.each([
  ["kazoo's Lock, Election, LockingQueue and watchers", ["/usr/bin/python3", beside("kazoo_recipes.py")]],
  ["Curator's InterProcessMutex, LeaderLatch and CuratorCache", curatorProgram(beside("CuratorRecipes.java"))],
])("%s work while the leader is killed and comes back", async (_, command) => {
  await using ensemble = await Ensemble.start({ size: 3 });
  await using recipes = new Program([...command, ensemble.hosts]);
  const advance = () => recipes.ask("advance", /^advanced$/m);
  await advance();
  for (let round = 0; round < 2; round++) {
    const leader = await ensemble.leader();
    await leader.kill();
    await advance();
    await leader.start().serving();
    await advance();
  }
  const [report] = await recipes.ask("finish", /^\{"faults".*\}$/m);
  expect(JSON.parse(report)).toEqual({ faults: [] });
});
