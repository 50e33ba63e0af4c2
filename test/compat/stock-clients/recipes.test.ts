import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { Ensemble } from "../../support/ensemble.ts";
import { Program } from "../../support/program.ts";
import { pythonWith } from "../../support/python.ts";
import { create } from "../../support/requests.ts";
import { Wire } from "../../support/wire.ts";
import { curatorProgram } from "./curator.ts";

const beside = (name: string) => fileURLToPath(new URL(name, import.meta.url));

function buildGoRecipes(folder: string): string {
  const program = join(folder, "go-recipes");
  const env = { ...process.env, CGO_ENABLED: "0" };
  execFileSync("go", ["build", "-buildvcs=false", "-o", program], { cwd: beside("go"), env, stdio: "pipe" });
  return program;
}

test("the recipes of kazoo, Curator and go-zookeeper work while the leader is killed and comes back", async () => {
  await using ensemble = await Ensemble.create({ size: 3 });
  const { hosts } = ensemble;
  const commands = {
    "Debian's kazoo": ["/usr/bin/python3", beside("kazoo_recipes.py"), `${hosts}/older`],
    "the newest kazoo": [pythonWith("kazoo==2.11.0"), beside("kazoo_recipes.py"), `${hosts}/newer`],
    Curator: [...curatorProgram(beside("CuratorRecipes.java")), hosts],
    "go-zookeeper": [buildGoRecipes(ensemble.root), hosts],
  };
  await ensemble.startAll();
  using wire = await Wire.open((await ensemble.leader()).port);
  for (const chroot of ["/older", "/newer"]) await wire.ok(create(chroot));

  const clients = Object.entries(commands).map(([name, command]) => ({ name, program: new Program(command) }));
  await using _ = {
    [Symbol.asyncDispose]: () => Promise.all(clients.map(({ program }) => program[Symbol.asyncDispose]())),
  };
  const askAll = (line: string, answer: RegExp) =>
    Promise.all(
      clients.map(({ name, program }) =>
        program.ask(line, answer).then(
          ([text]) => ({ name, text }),
          (cause) => Promise.reject(new Error(`${name} did not ${line}`, { cause })),
        ),
      ),
    );
  const advance = () => askAll("advance", /^advanced$/m);
  await advance();
  for (let round = 0; round < 2; round++) {
    const leader = await ensemble.leader();
    await leader.kill();
    await advance();
    await leader.start().serving();
    await advance();
  }
  for (const { name, text } of await askAll("finish", /^\{"faults".*\}$/m)) {
    expect(JSON.parse(text), name).toEqual({ faults: [] });
  }
});
