import { describe, expect, test } from "vitest";
import { ACL, connect, Permission } from "../../../src/client/index.ts";
import { createChildren, openPage, sharedUrl, standalone, zk } from "./harness.ts";

describe("browsing", () => {
  test("nodes are browsed by keyboard, stay text, and Back retraces the way", async () => {
    const markup = "<img src=x onerror=alert(1)>";
    await zk.create("/app/db", '{"host":"db1","id":9007199254740993,"replicas":["db2","db3"]}', { parents: true });
    const { page, see, row, press, shoot } = await openPage("/");
    await row("app").and(page.locator("[aria-expanded]")).waitFor();
    expect(page.url()).not.toContain("token");
    await see("Not logged in");
    for (const key of ["ArrowDown", "ArrowRight"]) await page.getByRole("tree").press(key);
    await row("db").waitFor();
    await page.keyboard.press("ArrowDown");
    await see('"id": 9007199254740993');
    await zk.create(`/app/${markup}`, markup, { ephemeral: true });
    await row(markup).waitFor();
    await shoot("tree");
    await press("Hex");
    await see("7b 22 68 6f");
    await row(markup).click();
    await page.locator("pre").getByText(markup).waitFor();
    expect(await page.locator("main img").count()).toBe(0);

    await page.goBack();
    await see('"id": 9007199254740993');
    await page.goBack();
    await row("/").and(page.locator("[aria-selected=true]")).waitFor();
  });

  test("an address may end in a slash, and one that is no path says so", async () => {
    await zk.create("/typed/100%", "found it", { parents: true });
    const { page, see } = await openPage("/typed/100%/");
    await see("found it");
    await page.evaluate(() => location.assign("#/typed//x"));
    await see("it has an empty segment");
  });

  test("while a node loads, nothing acts on the one before, and Enter waits for its own search", async () => {
    for (const name of ["apple", "berry"]) await zk.create(`/${name}`, `about ${name}`);
    const { page, see, lacks, row, button, press, delay } = await openPage("/apple");
    await see("about apple");
    const answerNode = await delay("node");
    await row("berry").click();
    expect(await button("Delete").isDisabled()).toBe(true);
    await lacks("about apple");
    answerNode();
    await press("Delete");
    expect(await page.locator("dialog code").textContent()).toBe("/berry");
    await press("Cancel");

    await page.getByRole("searchbox").fill("berr");
    await row("/berry").waitFor();
    await page.evaluate(() => location.assign("#/"));
    const answerSearch = await delay("search");
    await page.getByRole("searchbox").fill("appl");
    await page.keyboard.press("Enter");
    expect(page.url()).toMatch(/#\/$/);
    answerSearch();
    await see("about apple");
  });

  test("a search tells what it could not see, and counts the matches that come and go", async () => {
    await zk.create("/vault", "", { acl: [ACL.digest("ann", "pw")] });
    await zk.create("/vault/needle");
    const { page, see, lacks, press, delay } = await openPage("/");
    await page.getByRole("searchbox").fill("needle");
    await see("0 paths found. It could not look below 1 node that an ACL hides.");
    await lacks("No path holds");
    await createChildren("/needles", 299);
    await see("300 paths found");
    await zk.delete("/needles/n000000");
    await see("299 paths found");

    const answerPulse = await delay("pulse");
    await zk.deleteAll("/needles");
    await createChildren("/hay", 2500);
    answerPulse();
    await see("Changes were missed since");
    await press("Search again");
    await see(/^0 paths found[^.]*\.[^.]*hides\.$/);
  });

  test("changes to a node's children cost no click, scroll position or selection", async () => {
    await zk.create("/busy", Array.from({ length: 300 }, (_, line) => `line ${line}`).join("\n"));
    const { page, see, button, card } = await openPage("/busy");
    await see("line 299");
    const change = async (children) => {
      await zk.create("/busy/job-", "", { sequential: true });
      await card("Stat").getByText(`Children${children}`).waitFor();
    };
    await page.locator("pre").evaluate((value) => {
      value.scrollTop = 500;
      getSelection().setBaseAndExtent(value.firstChild, 0, value.firstChild, 6);
    });
    await change(1);
    expect(await page.locator("pre").evaluate((value) => [value.scrollTop, String(getSelection())])).toEqual([
      500,
      "line 0",
    ]);
    await button("Edit").hover();
    await page.mouse.down();
    await change(2);
    await page.mouse.up();
    await see("Edit the value");
  });

  test("a link with an old token neither locks the other tabs nor itself", async () => {
    const first = await openPage("/");
    await first.see("Connected to");
    const oldLink = sharedUrl.replace(/token=.*/, "token=old");
    const second = await openPage("/", oldLink, first.page.context());
    await second.see("Connected to");
    await zk.create("/still-live");
    await first.row("still-live").waitFor();
    await (await openPage("/", oldLink)).see("This page needs its token");
  });

  test("a hidden node shows its ACL where the login may read that, and says what would help", async () => {
    await zk.create("/admin-only", "secret", { acl: [ACL.world(Permission.admin)] });
    await zk.create("/anns", "secret", { acl: [ACL.digest("ann", "pw")] });
    const { see, lacks, row, card, button, shoot } = await openPage("/admin-only");
    await card("ACL").getByText("world:anyone").waitFor();
    await see("It grants read to nobody");
    await lacks(/secret|--auth/);
    expect([await button("Edit").isEnabled(), await button("Edit ACL").isEnabled()]).toEqual([false, true]);
    await shoot("hidden");
    await row("anns").click();
    await see("the ACL itself is hidden too");
  });

  test("a lock shows its holders and waiters, and a phone's screen shows the ends of long paths", async () => {
    await using other = await connect(standalone.hosts);
    const lock = "/services/billing/production/europe-west/locks/nightly-report";
    const join = (client, kind, value) =>
      client.create(`${lock}/${kind}`, value, { ephemeral: true, sequential: true, parents: true });
    const first = await join(zk, "_c_f3a1c2d4-5b6e-4f70-8a91-b2c3d4e5f607-lock-", "10.0.0.1");
    await join(other, "b7__rlock__", "10.0.0.2");
    await join(other, "_c_00-__READ__", "10.0.0.3");
    await join(other, "_c_01-__WRIT__", "10.0.0.4");
    const { page, see, card, shoot } = await openPage(lock);
    const places = card("Lock or election").getByRole("listitem");
    await see("1 holder · 3 waiters");
    expect(await places.first().textContent()).toMatch(`10.0.0.1 · session 0x${zk.sessionId.toString(16)}`);
    await shoot("lock");
    await page.setViewportSize({ width: 390, height: 800 });
    const [actions, below] = [
      await page.locator(".actions").boundingBox(),
      await card("Lock or election").boundingBox(),
    ];
    expect(actions.y + actions.height).toBeLessThan(below.y);
    await shoot("lock-phone");
    await zk.delete(first);
    await see("2 holders · 1 waiter");
    expect(await places.locator(".tag").allTextContents()).toEqual(["holds to read", "holds to read", "waits"]);

    await page.getByRole("searchbox").fill("nightly-report");
    const shown = page.getByRole("treeitem").getByText(`${lock}/_c_01`);
    const [text, box] = [await shown.boundingBox(), await shown.locator("..").boundingBox()];
    expect(text.x).toBeLessThan(box.x);
    expect(text.x + text.width).toBeCloseTo(box.x + box.width, 0);
    await shoot("search-phone");
  });

  test("100,000 children take a screenful of elements, and can be searched", async () => {
    await createChildren("/big", 100_000);
    const { page, see, row, shoot } = await openPage("/");
    await see("100,000");
    await row("big").locator(".twisty").click();
    await row("n000000").waitFor();
    await page.evaluate(() => location.assign("#/big/n099999"));
    await row("n099999").waitFor();
    await zk.create("/big/n099998-new");
    await row("n099998-new").waitFor();
    expect(await page.getByRole("treeitem").count()).toBeLessThan(60);
    await page.getByRole("tree").press("Home");
    await row("n000000").waitFor();
    await page.keyboard.press("/");
    await page.keyboard.type("N05432");
    await see("10 paths found");
    await row("/big/n054321").click();
    await see("No value");
    await shoot("search");
  });
});
