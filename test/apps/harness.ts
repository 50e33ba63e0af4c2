/** What every application is put through. `SERVER_KIND=zookeeper` runs the same test on ZooKeeper, as the control. */
import { expect, onTestFailed } from "vitest";
import { Ensemble, type EnsembleOptions } from "../support/ensemble.ts";

/** Three servers, whose logs are shown if the test fails. */
export async function startEnsemble(options: EnsembleOptions = {}): Promise<Ensemble> {
  // ZooKeeper gives a frozen leader up after `syncLimit` ticks, which must be well within the applications' sessions.
  const ensemble = await Ensemble.create({ size: 3, settings: { syncLimit: 3 }, ...options });
  const close = ensemble.close.bind(ensemble);
  let logs = "";
  // The folders are gone by the time that a failure is reported.
  ensemble.close = () => {
    logs = ensemble.servers.map((server) => `server ${server.id}:\n${server.log().slice(-3000)}`).join("\n");
    return close();
  };
  onTestFailed(() => console.error(logs));
  return ensemble.startOrClose();
}

/**
 * Repeats `work` while the leader is killed, the next leader is frozen, and all three servers are restarted in turn.
 * A server stays away until a whole round of work has been done without it. So each round should need the ensemble, and
 * should throw only if the application has gone wrong.
 */
export async function throughFaults(ensemble: Ensemble, work: () => Promise<unknown>): Promise<void> {
  /** Starts a round with the fault, so that the fault meets work in progress, and ends with a round begun after it. */
  const beside = async (name: string, fault: () => Promise<unknown>) => {
    let over = false;
    const working = async () => {
      do await work();
      while (!over);
      await work();
    };
    const striking = () =>
      fault().finally(() => {
        over = true;
      });
    // Both are waited for, so that no server is started after a failed test has cleaned up.
    for (const result of await Promise.allSettled([working(), striking()])) {
      if (result.status === "rejected") throw new Error(`It went wrong when ${name}.`, { cause: result.reason });
    }
  };
  const newLeader = (old: unknown) => ensemble.leader(ensemble.servers.filter((server) => server !== old));

  const killed = await ensemble.leader();
  await beside("the leader was killed", () => killed.kill().then(() => newLeader(killed)));
  await killed.start().serving();

  const frozen = await ensemble.leader();
  await beside("the leader was frozen", () => {
    frozen.signal("SIGSTOP");
    return newLeader(frozen);
  });
  await beside("the frozen leader woke", () => {
    frozen.signal("SIGCONT");
    return ensemble.follower([frozen]);
  });

  for (const server of ensemble.servers) {
    await beside(`server ${server.id} was stopped`, () => server.stop().then(() => newLeader(server)));
    await server.start().serving();
  }

  // The JVM answers SIGTERM with status 143.
  expect(ensemble.servers.flatMap((server) => server.crashes).filter((status) => status !== 143)).toEqual([]);
}
