// Uses the three entries that need no server of their own. Each toolchain compiles or runs it in its own way.
import { strict as assert } from "node:assert";
import * as zabra from "zabra";
import { createClient, Exception } from "zabra/node-zookeeper-client";
import { Lock } from "zabra/recipes";

export async function clientTour(
  servers: string,
  options: Pick<zabra.ConnectOptions, "tls" | "sasl"> = {},
): Promise<void> {
  const zk: zabra.Client = await zabra.connect(`${servers}/tour-${Math.random()}`, options);
  await zk.createJSON("/config", { rate: 10 });
  await zk.setData("/config", new TextEncoder().encode('{"rate": 20}'));
  assert.equal((await zk.getJSON<{ rate: number }>("/config")).value.rate, 20);
  const held = await new Lock(zk, "/lock").acquire();
  await held.release();
  const event = new Promise<zabra.WatchEvent>((watch) => zk.exists("/config", { watch }));
  await zk.delete("/config");
  assert.equal((await event).type, "deleted");

  const error = await zk.getData("/config").catch((error) => error);
  assert.ok(error instanceof zabra.NoNodeError && error instanceof zabra.ZooKeeperError);
  assert.equal(error.name, "NoNodeError");
  for (const [name, value] of Object.entries(zabra)) if (/Error$/.test(name)) assert.equal(Object(value).name, name);
  await zk.close();

  const client = createClient(servers, options);
  client.connect();
  const failure = await new Promise<Exception | null>((resolve) => client.getData("/none", (error) => resolve(error)));
  assert.equal(failure?.getCode(), Exception.NO_NODE);
  await new Promise((resolve) => client.once("disconnected", resolve).close());
}
