import { describe, expect, onTestFinished, test } from "vitest";
import { digestId } from "../../../src/auth/digest.ts";
import { connect } from "../../../src/client/index.ts";
import { hex } from "../../../src/protocol/zxid.ts";
import { startEnsemble } from "../../../src/testing/index.ts";
import { until } from "../../support/until.ts";
import { openPage, startConsole } from "./harness.ts";

async function openClients(flags = []) {
  const ensemble = await startEnsemble({ settings: { "zabra.operator.a": `digest:${digestId("oncall:pw")}` } });
  onTestFinished(() => ensemble.stop());
  const { url } = await startConsole(ensemble.connectString, ["--auth", "digest:oncall:pw", ...flags]);
  const client = async (name, options = {}) => {
    const zk = await connect(ensemble.connectString, {
      auth: [{ scheme: "digest", credentials: `${name}:pw` }],
      ...options,
    });
    onTestFinished(() => zk.close());
    return zk;
  };
  const tools = await openPage("clients", url);
  const firstOf = (name) => tools.page.getByRole("table", { name }).locator("tbody tr").first();
  return { ...tools, ensemble, client, firstOf };
}

/** Repeats the work until the test ends, whatever becomes of it. */
function keepUp(work) {
  let isOver = false;
  onTestFinished(() => {
    isOver = true;
  });
  void (async () => {
    while (!isOver) await Promise.all([work().catch(() => {}), new Promise((resolve) => setTimeout(resolve, 10))]);
  })();
}

describe("clients", () => {
  test("a hammering reader is found and slowed, and a leak is found and shut out", async () => {
    const { page, see, press, field, card, closed, shoot, client, firstOf } = await openClients();
    const [reader, leaker] = [await client("<b>reports"), await client("jobs", { sessionTimeout: 2000 })];
    await reader.create("/app/config", "x".repeat(2000), { parents: true });
    await reader.create("/jobs");
    keepUp(() => Promise.all(Array.from({ length: 20 }, () => reader.getData("/app/config"))));
    keepUp(() => leaker.create("/jobs/job-", "", { ephemeral: true, sequential: true }));
    await firstOf("Busiest sessions").getByText("digest:<b>reports").waitFor();
    await firstOf("Busiest paths").getByRole("link", { name: "/app/config" }).waitFor();
    await card("Sessions").getByText("digest:jobs").waitFor();
    await shoot("clients");

    await firstOf("Busiest sessions").getByRole("button", { name: "Limit" }).click();
    await page.getByLabel("Every client logged in as digest:<b>reports").check();
    await field("Requests a second").fill("1");
    await field("For how long").fill("10");
    await press("Slow down");
    await see("Give a time with its unit");
    await field("For how long").fill("10m");
    await shoot("limit");
    await press("Slow down");
    await closed();
    await card("Limits").getByText("1 a second").waitFor();
    await firstOf("Busiest sessions").getByText("digest:jobs").waitFor();
    await firstOf("Busiest paths").getByRole("link", { name: "/jobs/*" }).waitFor();

    await firstOf("Busiest sessions").getByRole("button", { name: "Limit" }).click();
    await page.getByLabel("Every client logged in as digest:jobs").check();
    await page.getByLabel("Shut it out").check();
    await field("For how long").fill("");
    await press("Shut out");
    await card("Limits").getByText("until lifted").waitFor();
    await page.emulateMedia({ colorScheme: "dark" });
    await shoot("limited");
    const bystander = await client("other");
    await until(async () => (await bystander.getChildren("/jobs")).length === 0);

    await page.setViewportSize({ width: 390, height: 800 });
    const overflows = (element) => element.scrollWidth > element.clientWidth;
    for (const part of ["main", "body"]) expect(await page.locator(part).evaluate(overflows)).toBe(false);
    await shoot("clients-phone");
    for (const target of ["digest:jobs", "digest:<b>reports"]) {
      await card("Limits").getByRole("listitem").filter({ hasText: target }).getByRole("button").click();
      await press("Lift");
      await closed();
    }
    await card("Limits").getByText("There are none").waitFor();
  });

  test("a lock's holder leads to its session, which is killed and keeps the lock until told otherwise", async () => {
    const { page, see, press, card, closed, shoot, client } = await openClients();
    const [holder, waiter] = [await client("ann", { sessionTimeout: 60_000 }), await client("bob")];
    const join = (zk) => zk.create("/lock/_c_1-lock-", "", { ephemeral: true, sequential: true, parents: true });
    const [held, id] = [await join(holder), hex(holder.sessionId)];
    await join(waiter);
    const found = card("Sessions").getByRole("listitem");
    const search = page.getByRole("searchbox", { name: "Find sessions" });
    for (const [text, logins] of [
      ["/lock/", ["ann", "bob"]],
      ["BOB", ["bob"]],
      ["10.0.0.0/8", []],
    ]) {
      await search.fill(text);
      await card("Sessions").locator(".aside").getByText(String(logins.length), { exact: true }).waitFor();
      expect((await found.allInnerTexts()).map((line) => /digest:(\w+)/.exec(line)[1])).toEqual(logins);
    }

    await page.evaluate(() => location.assign("#/lock"));
    await page.getByRole("link", { name: `session ${id}` }).click();
    await found.getByRole("button", { name: "Kill" }).click();
    await press("Kill");
    await found.getByText("killed").waitFor();
    expect(await waiter.exists(held, { consistency: "linearizable" })).toBeTruthy();
    await found.getByRole("button", { name: "Kill" }).click();
    await page.getByLabel("Delete its ephemerals at once").check();
    await shoot("kill");
    await press("Kill");
    await closed();
    await see("No session matches");
    expect(await waiter.exists(held, { consistency: "linearizable" })).toBeNull();
  });

  test("a read-only console only looks, and names a server that does not answer", async () => {
    const { page, see, card, client, ensemble } = await openClients(["--read-only"]);
    await client("ann");
    await card("Sessions").getByText("digest:ann").waitFor();
    expect(await page.getByRole("button", { name: /Kill|Limit|limit/ }).count()).toBe(0);
    const follower = ensemble.servers.find(({ role }) => role === "follower");
    await follower.stop();
    await see(`No answer from server ${follower.id}`);
  });

  test("without the right, the page says which login it needs", async () => {
    const { see, lacks } = await openPage("clients");
    await see("zabra.operator.<name>");
    await lacks("No session matches");
  });
});
