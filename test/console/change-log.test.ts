import { expect, test } from "vitest";
import { connect } from "../../src/client/index.ts";
import { ChangeLog } from "../../src/console/change-log.ts";
import { startEnsemble } from "../../src/testing/index.ts";
import { until } from "../support/until.ts";

test("a reader gets each change once, and a mark wherever the log does not reach back to its cursor", async () => {
  await using ensemble = await startEnsemble({ size: 1 });
  await using zk = await connect(ensemble.connectString);
  const log = new ChangeLog();
  void log.follow(zk);
  const start = log.since("").cursor;
  await zk.create("/first");
  await until(() => log.since(start).changes.length > 0);
  const { changes, cursor } = log.since(start);
  expect(changes).toMatchObject([{ type: "created", path: "/first" }]);
  expect(log.since(cursor).changes).toEqual([]);
  expect(new ChangeLog().since(cursor).changes).toMatchObject([{ type: "missed" }]);

  await zk.multi(Array.from({ length: 1001 }, (_, index) => ({ op: "create", path: `/n${index}` })));
  await until(() => log.since(cursor).changes.at(-1)?.path === "/n1000");
  expect(log.since(cursor).changes.slice(0, 2)).toMatchObject([{ type: "missed" }, { path: "/n1" }]);
});
