import { expect, test } from "vitest";
import { until } from "../support/until.ts";
import { startEnsemble, throughFaults } from "./harness.ts";

test("the faults depose at least three leaders, and work is done while each server is away", async () => {
  await using ensemble = await startEnsemble();
  const epochs = new Set<bigint>();
  const missed = new Set<number>();

  await throughFaults(ensemble, async () => {
    for (const server of ensemble.servers) if (!server.running) missed.add(server.id);
    const zxid = await until(async () => {
      const answers = await Promise.all(ensemble.servers.map((server) => server.word("srvr", 500)));
      return answers.map((answer) => /^Zxid: (\w+)\nMode: leader/m.exec(answer)?.[1]).find(Boolean);
    });
    epochs.add(BigInt(zxid) >> 32n);
  });

  expect(epochs.size).toBeGreaterThanOrEqual(3);
  expect([...missed].sort()).toEqual([1, 2, 3]);
});

test("work that goes wrong fails the test, and names the fault", async () => {
  await using ensemble = await startEnsemble();
  const lost = () => Promise.reject(new Error("a row is lost"));
  await expect(throughFaults(ensemble, lost)).rejects.toThrow("when the leader was killed");
});
