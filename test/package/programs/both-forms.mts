// A client from `import` works with a recipe and an error class from `require`, and their types agree.
import { strict as assert } from "node:assert";
import { connect, NoNodeError } from "zabra";
import zookeeper from "zabra/node-zookeeper-client";
import { startEnsemble } from "zabra/testing";
import * as required from "./required.cjs";

/** Says whether the two forms are the very same modules. */
export async function bothForms(): Promise<boolean> {
  const ensemble = await startEnsemble({ size: 1 });
  const zk = await connect(ensemble.connectString);
  await (await required.lockOf(zk).acquire()).release();
  await assert.rejects(zk.getData("/none"), required.NoNodeError);
  assert.ok(new required.NoNodeError() instanceof NoNodeError);
  assert.equal(zookeeper.createClient(ensemble.connectString).getState(), zookeeper.State.DISCONNECTED);
  await zk.close();
  await ensemble.stop();
  return required.NoNodeError === NoNodeError;
}
