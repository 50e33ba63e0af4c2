import { describe, expect, test } from "vitest";
import { ACL, type Client, Permission } from "../../../src/client/index.ts";
import { MAX_RECURSIVE_NODES } from "../../../src/tree/doomed-subtree.ts";
import { TcpProxy } from "../../support/proxy.ts";
import { createChildren, openPage, standalone, startConsole, zk } from "./harness.ts";

async function openDelete(path, url = undefined) {
  const tools = await openPage(path, url);
  await tools.press("Delete");
  const confirm = async (name = path.slice(1)) => {
    await tools.see("It goes with the");
    await tools.field("To confirm").fill(name);
    await tools.press("Delete");
  };
  return { ...tools, confirm };
}

/** `ann` is a client that is logged in as ann, which the console at `url` is not. */
export async function deleteProtectedSubtree(ann: Client, url?: string) {
  await createChildren("/mixed/open", 600, ann);
  await createChildren("/mixed/kept", 3, ann);
  await ann.setACL("/mixed/kept", [ACL.world(Permission.read), ACL.digest("ann", "pw")]);
  const { see, confirm, closed, shoot } = await openDelete("/mixed", url);
  await confirm();
  await see("The ACL of /mixed/kept does not let this login delete its children. Nothing was deleted.");
  await shoot("protected");
  await ann.setACL("/mixed/kept", [ACL.digest("ann", "pw")]);
  await confirm();
  await see("The ACL of /mixed/kept hides the nodes below it. Nothing was deleted.");
  expect(await ann.getAllChildrenNumber("/mixed")).toBe(605);

  // A hidden leaf is its parent's to delete, and only the server can tell that a range of addresses applies.
  for (const name of await ann.getChildren("/mixed/kept")) await ann.delete(`/mixed/kept/${name}`);
  await ann.setACL("/mixed/open", [ACL.ip("127.0.0.0/8")]);
  await confirm();
  await closed();
  expect(await ann.exists("/mixed")).toBeNull();
}

describe("deleting", () => {
  test("nothing of a subtree goes if an ACL protects a part", () => deleteProtectedSubtree(zk));

  test("nodes that came after the count go only once they are confirmed", async () => {
    await zk.create("/growing/first", "", { parents: true });
    const { page, see, confirm, closed } = await openDelete("/growing");
    await see("with the 1 node below it");
    await createChildren("/growing", 300);
    await confirm();
    await see("The subtree has changed since it was counted. Nothing was deleted.");
    await see("with the 301 nodes below it");
    expect(await zk.getAllChildrenNumber("/growing")).toBe(301);
    await zk.create("/growing/last");
    await page.getByLabel("Also delete nodes that were not counted").check();
    await confirm();
    await closed();
    expect(await zk.exists("/growing")).toBeNull();
  });

  test("Stop ends a deletion, and the dialog says how much went", async () => {
    // One transaction could take fewer, and there is no stopping that.
    await createChildren("/long", MAX_RECURSIVE_NODES);
    await using link = await TcpProxy.start(standalone.servers[0].port);
    const { page, see, press, confirm } = await openDelete("/long", (await startConsole(link.address)).url);
    const begun = new Promise((resolve) => zk.getChildren("/long", { watch: () => resolve(link.freeze()) }));
    await confirm();
    await begun;
    const stopped = page.waitForResponse((answer) => answer.request().postData()?.includes('"stop":true'));
    await press("Stop");
    await stopped;
    link.heal();
    await see("You stopped it. It had deleted");
    const left = await zk.getAllChildrenNumber("/long");
    expect(left).toBeGreaterThan(0);
    await see(`It had deleted ${(MAX_RECURSIVE_NODES - left).toLocaleString("en")} nodes.`);
  });

  test("a name with doubled and outer spaces is confirmed as it reads, and another name is not", async () => {
    await zk.create("/ two  words /child", "", { parents: true });
    const { see, confirm, closed } = await openDelete("/%20two%20%20words%20");
    await confirm("twowords");
    await see("That is not the node's name");
    await confirm("two words");
    await closed();
    expect(await zk.exists("/ two  words ")).toBeNull();
  });
});
