import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ACL, connect } from "../../../src/client/index.ts";
import { certify } from "../../support/certificates.ts";
import { Ensemble } from "../../support/ensemble.ts";
import { freePort, HOST } from "../../support/ports.ts";
import { tempFolder } from "../../support/temp-folder.ts";
import { deleteProtectedSubtree } from "./deleting.ts";
import { ANN, openPage, startConsole, textAt } from "./harness.ts";

describe("other servers", () => {
  test("it works against Apache ZooKeeper, also read-only, and explains what it lacks", async () => {
    await using apache = await Ensemble.start({
      kind: "zookeeper",
      settings: { "4lw.commands.whitelist": "srvr,dump" },
    });
    await using client = await connect(apache.hosts, ANN);
    await deleteProtectedSubtree(client, (await startConsole(apache.hosts)).url);

    const { program, url } = await startConsole(apache.hosts, ["--read-only"]);
    const { page, see, row, card, shoot } = await openPage("/", url);
    await row("zookeeper").waitFor();
    await client.create("/live", "from Apache", { ephemeral: true });
    await row("live").click();
    await see("from Apache");
    await see("read-only");
    expect(await page.getByRole("button", { name: /Edit|Delete|New/ }).count()).toBe(0);
    await page.getByRole("link", { name: "Ensemble" }).click();
    await page.locator("[data-role=standalone]").waitFor();
    await see("It needs mntr in 4lw.commands.whitelist");
    await see("The servers do not allow cons");
    for (const name of ["Sessions", "Changes"]) await card(name).getByText("/live").waitFor();
    await shoot("apache");
    await page.getByRole("link", { name: "Clients" }).click();
    await see("it is Apache ZooKeeper, or an older release");
    program.signal("SIGINT");
    expect(await program.finish()).toBe(0);
    await see("The console does not answer");
  });

  test.each(["zabra", "zookeeper"])("it reads, writes and surveys %s with TLS and SASL", async (kind) => {
    const folder = tempFolder();
    const file = (name, text) => {
      writeFileSync(join(folder, name), text);
      return join(folder, name);
    };
    const issuer = certify("Test CA", { isAuthority: true });
    const trustStore = file("ca.pem", issuer.cert);
    const secureClientPort = await freePort();
    const jaas = 'Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_eve="secret"; };';
    await using ensemble = await Ensemble.start({
      kind,
      settings: {
        serverCnxnFactory: "org.apache.zookeeper.server.NettyServerCnxnFactory",
        secureClientPort,
        secureClientPortAddress: HOST,
        "ssl.keyStore.location": file("server.pem", certify("server", { issuer, hosts: [HOST] }).pem),
        "ssl.trustStore.location": trustStore,
        "authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
      },
      // In FIPS mode, which is its default, ZooKeeper 3.9 refuses DIGEST-MD5.
      properties: { "zookeeper.fips-mode": false, "java.security.auth.login.config": file("jaas.conf", jaas) },
    });
    await using eve = await connect(ensemble.hosts, {
      sasl: { mechanism: "DIGEST-MD5", user: "eve", password: "secret" },
    });
    await eve.create("/eves", "old", { acl: [ACL.sasl("eve")] });

    const keyStore = file("console.pem", certify("console", { issuer, hosts: [HOST] }).pem);
    const flags = ["--trust-store", trustStore, "--key-store", keyStore, "--sasl-user", "eve"];
    const { url } = await startConsole(`${HOST}:${secureClientPort}`, flags, { ZABRA_SASL_PASSWORD: "secret" });
    const { page, see, press, field, card, closed } = await openPage("/eves", url);
    await see(/Logged in as .*sasl:eve/);
    await see(/Logged in as .*x509:CN=console/);
    await press("Edit");
    await field("Value").fill("new");
    await press("Save");
    await closed();
    expect(await textAt("/eves", eve)).toBe("new");
    await page.getByRole("link", { name: "Ensemble" }).click();
    await page.locator("[data-role=standalone]").waitFor();
    await card("Recent latency")
      .getByText(/^[\d.]+ ms$/)
      .waitFor();
    await card("Sessions").getByText("this console").waitFor();
  });
});
