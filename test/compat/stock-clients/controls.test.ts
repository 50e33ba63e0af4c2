/** kazoo_recipes.py works around two habits of kazoo's LockingQueue. This shows that it has them on Apache ZooKeeper too. */
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../../src/client/index.ts";
import { Op } from "../../../src/protocol/codes.ts";
import { ReplyPlan, startReplyDropper } from "../../client/reply-dropper.ts";
import { Ensemble } from "../../support/ensemble.ts";
import { HOST } from "../../support/ports.ts";
import { Program } from "../../support/program.ts";

const SCRIPT = fileURLToPath(new URL("kazoo_lost_replies.py", import.meta.url));

test("kazoo's LockingQueue does not recover from a lost reply to its consume or its claim", async () => {
  await using ensemble = await Ensemble.start({ kind: "zookeeper" });
  const plan = new ReplyPlan();
  const dropper = await startReplyDropper(ensemble.servers[0].port, plan);
  onTestFinished(dropper.close);
  await using kazoo = new Program(["/usr/bin/python3", SCRIPT, `${HOST}:${dropper.port}`]);
  await using zk = await connect(ensemble.hosts);
  const call = async (line: string) => (await kazoo.ask(line, /^(gave|raised) .*\n/m))[0].trim();

  await call("put /a");
  expect(await call("get /a")).toBe("gave b'job'");
  plan.lose((op) => op === Op.multi);
  expect([await call("consume /a"), await call("consume /a")]).toEqual(["raised ConnectionLoss", "raised NoNodeError"]);
  // The item is gone, and yet kazoo goes on handing it out.
  expect([await zk.getChildren("/a/entries"), await call("get /a")]).toEqual([[], "gave b'job'"]);

  await call("put /b");
  plan.lose((op) => op === Op.create);
  expect([await call("get /b"), await call("get /b")]).toEqual(["raised ConnectionLoss", "gave None"]);
  expect(await zk.getChildren("/b/taken")).toHaveLength(1);
});
