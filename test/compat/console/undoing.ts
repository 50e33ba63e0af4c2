import { describe, expect, test } from "vitest";
import { ACL } from "../../../src/client/index.ts";
import { createChildren, openPage, standalone, startConsole, textAt, zk } from "./harness.ts";

describe("sizes, history and undo", () => {
  test("sizes lead to the largest child, and say what they leave out", async () => {
    await createChildren("/sized/many", 30);
    await zk.create("/sized/large", "x".repeat(12_345));
    await zk.create("/sized/secret", "unseen", { acl: ACL.creator });
    const { page, press, see, row, card, shoot } = await openPage("/sized/large");
    await row("large").getByText("12.3 kB").waitFor();
    await row("sized").click();
    await press("Measure bytes");
    await see("In all: 33 nodes (0 ephemeral), with 12.3 kB of values. ACLs hide 1 more node");
    expect(await card("Size").getByRole("link").allInnerTexts()).toEqual(["large", "many"]);
    await press("Measure nodes");
    await expect.poll(() => card("Size").getByRole("link").allInnerTexts()).toEqual(["many", "large"]);
    await shoot("sizes");
    await page.setViewportSize({ width: 390, height: 800 });
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(390);
  });

  test("without a server's files, the history still brings back an earlier value", async () => {
    await zk.create("/edited", "good");
    await zk.setData("/edited", "<b>bad</b>");
    const { press, see, card, button, closed } = await openPage("/edited");
    await press("Show history");
    await see("To undo, start the console on a server's machine");
    expect(await card("History").locator("code").allInnerTexts()).toEqual(["<b>bad</b>", "good"]);
    expect(await button("Undo").count()).toBe(0);
    await press("Use this value");
    await press("Save");
    await closed();
    expect(await textAt("/edited")).toBe("good");
  });

  test("an rm -r is one line, whose undo shows its plan and stops at a node that has changed", async () => {
    await createChildren("/lost/jobs", 2500);
    await zk.create("/lost/config", "precious");
    await zk.deleteAll("/lost");
    const { url } = await startConsole(standalone.hosts, ["--log", standalone.servers[0].configPath]);
    const { press, see, card, row, closed, shoot } = await openPage("/lost", url);
    await see("There is no such node");
    await press("Show history");
    const line = card("History").getByRole("listitem").filter({ hasText: "2,503 deleted" });
    await line.waitFor();
    await shoot("history");
    await line.getByRole("button", { name: "Undo" }).click();
    await see("2,503 to create, 0 to set, 0 to delete");
    await shoot("undo-plan");
    await zk.create("/lost", "made by a client meanwhile");
    await press("Put it back");
    await see("/lost has changed since the plan was made");
    await see("2,502 to create, 0 to set, 0 to delete");
    await press("Cancel");
    await press("Undo the last rm -r");
    await see(/just before session 0x\w+ deleted 2,503 nodes/);
    await press("Put it back");
    await closed();
    await row("lost").waitFor();
    expect([await textAt("/lost"), await textAt("/lost/config")]).toEqual(["made by a client meanwhile", "precious"]);
    expect(await zk.getAllChildrenNumber("/lost")).toBe(2502);
    await shoot("undone");
  });
});
