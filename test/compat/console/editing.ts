import { describe, expect, test } from "vitest";
import { ACL, connect, Permission } from "../../../src/client/index.ts";
import { openPage, standalone, startConsole, textAt, zk } from "./harness.ts";

describe("editing", () => {
  test("a stale edit shows both versions, and can go on", async () => {
    await zk.create("/shared", "old");
    const { page, see, press, field, card, closed, shoot } = await openPage("/shared");
    await press("Edit");
    await field("Value").fill("mine");
    await zk.setData("/shared", "theirs");
    for (const key of ["Control", "Enter"]) await page.keyboard.down(key);
    await see("The node has changed since you opened it");
    await card("On the server now").getByText("theirs").waitFor();
    // The keys are still held, so this one repeats.
    await page.keyboard.down("Enter");
    for (const key of ["Control", "Enter"]) await page.keyboard.up(key);
    await see("The node has changed since you opened it");
    expect([await field("Value").inputValue(), await textAt("/shared")]).toEqual(["mine", "theirs"]);
    await page.emulateMedia({ colorScheme: "dark" });
    await shoot("conflict");
    await zk.setData("/shared", "theirs again");
    await press("Replace it");
    await card("On the server now").getByText("theirs again").waitFor();
    await see("The node has changed since you opened it");
    await page.keyboard.press("Control+Enter");
    await closed();
    expect(await textAt("/shared")).toBe("mine");
  });

  test("a save whose answer the page never gets is in doubt, and saving again settles it", async () => {
    await zk.create("/doubt", "old");
    const { page, see, press, field, closed } = await openPage("/doubt");
    await page.route("**/api/save", (call) => call.fetch().then(() => call.abort()), { times: 1 });
    await press("Edit");
    await field("Value").fill("new");
    await press("Save");
    await see("It is not known whether this took effect");
    await press("Save");
    await closed();
    expect(await zk.getData("/doubt")).toMatchObject({ data: Buffer.from("new"), stat: { version: 1 } });
  });

  test("a new child's name and hex are checked before anything is stored", async () => {
    await zk.create("/parent");
    const { page, see, press, field, row } = await openPage("/parent");
    await press("New child");
    await page.keyboard.type("app/config");
    await page.keyboard.press("Enter");
    await see("A name cannot hold a /");
    await field("Name").fill("made");
    await page.getByLabel("As hex").check();
    await field("Value").fill("1 2 3 4");
    await press("Create");
    await see("Hex is pairs");
    await field("Value").fill("01 02 0304");
    await press("Create");
    await row("made").waitFor();
    expect((await zk.getData("/parent/made")).data).toEqual(Buffer.of(1, 2, 3, 4));
  });

  test("an ACL is edited under a named login, with guards against a lock-out and a stale edit", async () => {
    await zk.create("/guarded", "value");
    const { url } = await startConsole(standalone.hosts, ["--auth", "digest:ann:pw"]);
    const { page, see, press, card, closed, shoot } = await openPage("/guarded", url);
    const entry = (number) => page.getByRole("group", { name: `Entry ${number}` });
    await see("Logged in as digest:ann");
    await press("Edit ACL");
    await entry(1).getByLabel("Scheme").selectOption("digest");
    await entry(1).getByLabel("Id").fill("bob:his-password");
    await press("Save");
    await see("Grant the console admin");
    await press("Add an entry");
    await entry(2).getByLabel("Scheme").selectOption("auth");
    await entry(2).getByLabel("admin").check();
    await press("Save");
    await see("A digest entry takes");
    await entry(1).getByLabel("Id").fill("bob");
    await entry(1).getByLabel("Password").fill("his-password");
    await shoot("acl");
    await zk.setACL("/guarded", [ACL.world(), ACL.ip("10.0.0.1")]);
    await press("Save");
    await card("On the server now").getByText("ip:10.0.0.1").waitFor();
    await page.setViewportSize({ width: 390, height: 800 });
    await shoot("acl-phone");
    await press("Replace it");
    await closed();
    const anns = ACL.digest("ann", "pw", Permission.read | Permission.admin);
    expect((await zk.getACL("/guarded")).acl).toEqual([ACL.digest("bob", "his-password"), anns]);
    await using bob = await connect(standalone.hosts, {
      auth: [{ scheme: "digest", credentials: "bob:his-password" }],
    });
    expect(await textAt("/guarded", bob)).toBe("value");
  });
});
