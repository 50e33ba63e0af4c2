import { expect, test } from "vitest";
import { Code } from "../../src/protocol/codes.ts";
import { OPEN_ACL } from "../../src/protocol/records.ts";
import { beginAnew } from "../../src/tools/new-history.ts";
import { addImage, imagesOf, type NodeImage } from "../../src/tree/images.ts";
import { Tree } from "../../src/tree/tree.ts";
import { siteIn } from "../migrate/support.ts";
import { Ensemble } from "../support/ensemble.ts";
import * as r from "../support/requests.ts";
import { Wire } from "../support/wire.ts";

/** A server with one node that billions of writes would have left. */
async function startWith(aged: Partial<NodeImage>): Promise<Ensemble> {
  const ensemble = await Ensemble.create();
  const tree = Tree.fresh();
  const [root] = imagesOf(tree);
  addImage(tree, { ...root, path: "/aged", ...aged });
  await beginAnew(await siteIn(ensemble.servers[0].dataDir), { tree, zxid: 1n << 32n, acceptedEpoch: 1, warnings: [] });
  await ensemble.startAll();
  return ensemble;
}

test("sequence numbers end at the largest int, and never wrap to one that sorts first", async () => {
  await using ensemble = await startWith({ counter: 2 ** 31 - 1 });
  const [server] = ensemble.servers;
  const next = r.create("/aged/", "", { flags: 2 });
  using wire = await Wire.open(server.port);
  expect(await wire.ok(next)).toBe("/aged/2147483647");
  expect(await wire.code(next)).toBe(Code.BadArguments);
  await wire.ok(r.create("/aged/plain"));
  await server.restart();
  using again = await Wire.open(server.port);
  expect(await again.code(next)).toBe(Code.BadArguments);
});

test("versions step from -2 to 0, since -1 means any", async () => {
  await using ensemble = await startWith({ version: -2, aversion: -2 });
  const [server] = ensemble.servers;
  using wire = await Wire.open(server.port);
  await wire.ok(r.setData("/aged", "", -2));
  await wire.ok(r.setAcl("/aged", OPEN_ACL, -2));
  await server.restart();
  using again = await Wire.open(server.port);
  expect(await again.ok(r.exists("/aged"))).toMatchObject({ version: 0, aversion: 0 });
});
