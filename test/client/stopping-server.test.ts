import { expect, test } from "vitest";
import { connect } from "../../src/client/index.ts";
import { Lock } from "../../src/recipes/index.ts";
import { startEnsemble } from "../../src/testing/index.ts";

test.each(["follower", "leader"])("a deep pipeline and a lock come through the stop of their %s", async (role) => {
  await using ensemble = await startEnsemble();
  await ensemble.leader();
  const server = ensemble.servers.find((one) => one.role === role);
  await using zk = await connect(ensemble.connectString);
  while (zk.server !== server.connectString) {
    zk.updateServerList(server.connectString);
    await zk.exists("/");
  }
  zk.updateServerList(ensemble.connectString);
  await using held = await new Lock(zk, "/lock").acquire();

  const writes = Array.from({ length: 20_000 }, () => zk.setData("/", "x"));
  let hasStopped = false;
  server.stop().then(() => {
    hasStopped = true;
  });
  while (!hasStopped) {
    writes.push(zk.setData("/", "x"));
    await new Promise(setImmediate);
  }
  const versions = (await Promise.all(writes)).map(({ version }) => version);
  expect(versions.findIndex((version, index) => version !== index + 1)).toBe(-1);
  expect(held.signal.aborted).toBe(false);
});
