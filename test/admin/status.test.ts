import { expect, test } from "vitest";
import { Ensemble } from "../support/ensemble.ts";
import { zabra } from "./scene.ts";

test("status names servers whose files list different voters, and fails", async () => {
  // Two servers answer `conf`. The others have to be asked in a session.
  const settings = ({ id }) => ({ "4lw.commands.whitelist": id % 2 === 0 ? "srvr,conf" : "srvr" });
  await using ensemble = await Ensemble.create({ size: 5, settings });
  const [one, two, three, four, five] = ensemble.servers;
  const asObserver = (id: number) => ({ [`server.${id}`]: `${one.settings[`server.${id}`]}:observer` });
  two.configure(asObserver(5));
  three.configure({ ...asObserver(4), ...asObserver(5) });
  await ensemble.startAll();

  const [all, json, allowed, agreeing] = await Promise.all([
    zabra(["status", ensemble.hosts]),
    zabra(["status", ensemble.hosts, "--json"]),
    zabra(["status", ensemble.hosts, "--allow-different-voters"]),
    zabra(["status", `${one.address},${four.address}`]),
  ]);
  expect([all, json, allowed, agreeing].map(({ status }) => status)).toEqual([1, 1, 0, 0]);
  for (const { output } of [all, allowed]) {
    expect(output).toContain("The servers disagree on who votes");
    expect(output).toContain(`  voters 1, 2, 3, 4, 5: ${one.address}, ${four.address}, ${five.address}\n`);
    expect(output).toContain(`  voters 1, 2, 3, 4: ${two.address}\n`);
    expect(output).toContain(`  voters 1, 2, 3: ${three.address}\n`);
  }
  expect(JSON.parse(json.output)[2]).toMatchObject({ voters: "1, 2, 3", problem: expect.stringContaining("disagree") });
  expect(agreeing.output).not.toContain("disagree");

  await using loner = await Ensemble.start();
  const mixed = await zabra(["status", `${one.address},${loner.hosts}`]);
  expect(mixed).toEqual({ status: 1, output: expect.stringContaining(`  standalone: ${loner.hosts}\n`) });
});
