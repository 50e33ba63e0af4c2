/** What keeps state across a renewed session, when the server comes back with another history. */
import { rmSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { expect } from "vitest";
import { type Client, connect } from "../../../src/client/index.ts";
import { CachedTree, CachedValue } from "../../../src/recipes/index.ts";
import { TcpProxy } from "../../support/proxy.ts";
import type { ServerProcess } from "../../support/server-process.ts";
import { until } from "../../support/until.ts";

async function wipe(server: ServerProcess): Promise<void> {
  await server.kill();
  for (const name of ["zabra", "version-2"]) rmSync(join(server.dataDir, name), { recursive: true, force: true });
  await server.start().serving();
}

/** Starts the history again with "good", and takes its zxids past those of the old one. */
export async function wipeAndOvertake(server: ServerProcess): Promise<void> {
  await wipe(server);
  await using zk = await connect(server.address);
  await zk.create("/app/value", "good", { parents: true });
  await Promise.all(Array.from({ length: 50 }, () => zk.create("/filler", "", { sequential: true })));
}

/** A client that outlives its sessions, and that the test can keep away while the server changes. */
export async function survivor(server: ServerProcess) {
  const proxy = await TcpProxy.start(server.port);
  const zk = await connect(`127.0.0.1:${proxy.port}`, { renewSession: true, sessionTimeout: 4000 });
  return {
    zk,
    async awayDuring(change: () => Promise<void>): Promise<void> {
      proxy.cut();
      await change();
      proxy.heal();
    },
    async [Symbol.asyncDispose]() {
      await zk.close();
      await proxy.close();
    },
  };
}

/** Opens caches and a persistent watch on a value that is "bad". The function that it returns waits until all have seen it go. */
export async function mirrorsOf(zk: Client): Promise<() => Promise<void>> {
  const [tree, value] = [await CachedTree.open(zk, "/app"), await CachedValue.open(zk, "/app/value")];
  let isWatchTold = false;
  await zk.addWatch("/app/value", ({ type }) => (isWatchTold ||= type === "missed"));
  const seen = () => ({ tree: `${tree.get("/app/value")?.data}`, value: `${value.data}`, isWatchTold });
  expect(seen()).toEqual({ tree: "bad", value: "bad", isWatchTold: false });
  return async () => {
    const wanted = { tree: "good", value: "good", isWatchTold: true };
    await until(() => isDeepStrictEqual(seen(), wanted)).catch(() => {});
    expect(seen()).toEqual(wanted);
  };
}
