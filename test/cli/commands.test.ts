import { expect, test } from "vitest";
import { askControl } from "../../src/client/control.ts";
import { connect } from "../../src/client/index.ts";
import { Program } from "../support/program.ts";
import { ZABRA_MAIN } from "../support/server-process.ts";
import { commandLineSuite } from "./suite.ts";

commandLineSuite("zabra", 3000);

test("zabra dev serves an ensemble until it is interrupted", async () => {
  await using dev = new Program([process.execPath, ZABRA_MAIN, "dev"]);
  const [, hosts] = await dev.waitFor(/ZABRA_SERVER=(\S+)\n/);
  expect(hosts.split(",")).toHaveLength(3);
  const [url] = await dev.waitFor(/http:\S+token=\S+/);
  expect(await (await fetch(url)).text()).toContain("Zabra console");
  const zk = await connect(hosts);
  expect(await zk.create("/hello")).toBe("/hello");
  expect(await askControl(zk, "limits", {})).toEqual([]);
  await zk.close();
  dev.signal("SIGINT");
  await dev.finish();
  await expect(connect(hosts, { connectTimeout: 200 })).rejects.toThrow("ECONNREFUSED");
});
