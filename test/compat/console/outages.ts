import { once } from "node:events";
import { createConnection, createServer } from "node:net";
import { describe, expect, onTestFinished, test } from "vitest";
import { connect } from "../../../src/client/index.ts";
import { Ensemble } from "../../support/ensemble.ts";
import { HOST } from "../../support/ports.ts";
import { TcpProxy } from "../../support/proxy.ts";
import { until } from "../../support/until.ts";
import { openPage, standalone, startConsole, textAt, zk } from "./harness.ts";

describe("outages", () => {
  test("through a stalled link the page says so, and sends no write that would land late", async () => {
    await zk.create("/stalled", "old");
    await using link = await TcpProxy.start(standalone.servers[0].port);
    const { page, see, lacks, press, field, shoot } = await openPage(
      "/stalled",
      (await startConsole(link.address)).url,
    );
    await press("Edit");
    await field("Value").fill("refused");
    link.freeze();
    await see(`The server at ${link.address} does not answer`);
    await lacks("Connected to");
    await press("Save");
    await page.getByRole("dialog").getByText("does not answer").waitFor();
    await shoot("stalled");
    link.heal();
    await see("Connected to");
    expect(await textAt("/stalled")).toBe("old");
  });

  test("a save whose reply the server's connection loses is found to have worked", async () => {
    await zk.create("/lost-reply", "old");
    let hasCut = false;
    // It passes everything on, but hangs up on the console in place of the first reply to the new value.
    const relay = createServer((near) => {
      const far = createConnection(standalone.servers[0].port, HOST);
      near.on("data", (bytes) => {
        far.write(bytes);
        if (hasCut || !bytes.includes("the new value")) return;
        hasCut = true;
        far.unpipe(near);
        void until(async () => (await textAt("/lost-reply")) !== "old").then(() => near.destroy());
      });
      far.on("error", () => near.destroy()).pipe(near);
      near.on("error", () => {}).on("close", () => far.destroy());
    });
    await once(relay.listen(0, HOST), "listening");
    onTestFinished(() => void relay.close());
    const { press, field, closed } = await openPage(
      "/lost-reply",
      (await startConsole(`${HOST}:${relay.address().port}`)).url,
    );
    await press("Edit");
    await field("Value").fill("the new value");
    await press("Save");
    await closed();
    expect([hasCut, await textAt("/lost-reply"), (await zk.exists("/lost-reply")).version]).toEqual([
      true,
      "the new value",
      1,
    ]);
  });

  test("a frozen console shows as offline, and its restart leaves a mark in the changes", async () => {
    const { program, url } = await startConsole(standalone.hosts);
    const { page, see, lacks, card, shoot } = await openPage("ensemble", url);
    await see("Connected to");
    await page.locator("[data-role=standalone]").waitFor();
    program.signal("SIGSTOP");
    await see("The console does not answer");
    await lacks("Connected to");
    await page.locator("[data-stale=all]").waitFor();
    await shoot("frozen");
    await program[Symbol.asyncDispose]();

    const restarted = await startConsole(standalone.hosts, ["--port", new URL(url).port]);
    await see("This page needs its token");
    await (await openPage("/", restarted.url, page.context())).see("Connected to");
    await card("Changes").getByText("Changes may have been missed here").waitFor();
  });

  test("an ensemble shows its state, saves through an election, and claims nothing without a quorum", async () => {
    await using ensemble = await Ensemble.start({ kind: "zabra", size: 3, observers: 1, clientPortsInMembers: true });
    const leader = await ensemble.leader();
    const follower = await ensemble.follower();
    await using client = await connect(follower.address);
    const { url } = await startConsole(
      ensemble.servers
        .filter((one) => one !== leader)
        .map((one) => one.address)
        .join(),
    );
    const { page, see, lacks, card, shoot } = await openPage("ensemble", url);
    await see("Server 4");
    await see(`Server ${leader.id} leads in epoch`);
    await page.locator("[data-role=observer]").getByText("in step").waitFor();
    await client.create("/member", "here", { ephemeral: true });
    await card("Sessions").getByText("/member").waitFor();
    await card("Changes").getByText("here", { exact: true }).waitFor();
    await page.getByRole("img", { name: "Requests per second" }).waitFor();

    await page.setViewportSize({ width: 390, height: 800 });
    const overflows = (element) => element.scrollWidth > element.clientWidth;
    for (const part of [".picture", "main", "body"]) expect(await page.locator(part).evaluate(overflows)).toBe(false);
    await shoot("ensemble-phone");
    await page.setViewportSize({ width: 1200, height: 850 });

    const editor = await openPage("/member", url, page.context());
    await editor.press("Edit");
    await editor.field("Value").fill("saved");
    const sendSave = await editor.delay("save");
    await editor.press("Save");
    leader.signal("SIGSTOP");
    sendSave();
    await editor.closed();
    await leader.kill();
    const saved = await client.retry(() => client.getData("/member", { consistency: "linearizable" }));
    expect(saved).toMatchObject({ data: Buffer.from("saved"), stat: { version: 1 } });

    await page.locator(`[data-role=unreachable][data-address="${leader.address}"]`).waitFor();
    const next = await ensemble.leader();
    await see(`Server ${next.id} was elected leader`);
    await shoot("elected");
    await next.kill();
    await see("The console reaches 2 of 4 servers");
    await see("The connection was lost");
    await see("Sessions and their locks outlast that");
    await lacks(/No sessions|Electing/);
    await page.getByRole("button", { name: "Switch between light and dark" }).press("Enter");
    await shoot("no-quorum");
  });

  test("given only a follower, the page does not deny that there is a leader", async () => {
    await using ensemble = await Ensemble.start({ kind: "zabra", size: 2 });
    const { see, lacks } = await openPage("ensemble", (await startConsole((await ensemble.follower()).address)).url);
    await see("A server here follows one that the console cannot reach");
    await see("sessions on other servers may be missing");
    await lacks("There is no leader");
  });
});
