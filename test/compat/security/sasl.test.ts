import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { Code } from "../../../src/protocol/codes.ts";
import { Ensemble } from "../../support/ensemble.ts";
import { addAuth, exists } from "../../support/requests.ts";
import { HungUp, Wire } from "../../support/wire.ts";
import { commandLogin, javaLogins, javaSasl, kazooLogins, REFUSED, zabraLogin } from "./clients.ts";
import { Kdc, REALM } from "./kdc.ts";

const folder = mkdtempSync(join(tmpdir(), "zabra-sasl-"));
afterAll(() => rmSync(folder, { recursive: true }));

const JAAS = "java.security.auth.login.config";
const SASL = {
  "authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
};
/** In FIPS mode, which is their default, ZooKeeper's server and its Java client refuse DIGEST-MD5. */
const NO_FIPS = { "zookeeper.fips-mode": false };

function jaasFile(name, text) {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

const digestSection = (name, options) =>
  `${name} { org.apache.zookeeper.server.auth.DigestLoginModule required ${options}; };\n`;

// The same files and the same answers, on both servers.
describe.each(["zookeeper", "zabra"])("DIGEST-MD5 on %s", (kind) => {
  const jaas = jaasFile(
    "digest.jaas",
    digestSection("Server", 'user_ann="planted \\"secret\\"" user_root="hüter" user_eve="€ 5"') +
      digestSection("Ann", 'username="ann" password="planted \\"secret\\""') +
      digestSection("Client", 'username="eve" password="€ 5"') +
      digestSection("Root", 'username="root" password="hüter"') +
      digestSection("Eve", 'username="eve" password="€ 5"') +
      digestSection("Wrong", 'username="ann" password="planted guess"') +
      digestSection("Unknown", 'username="bob" password=""'),
  );
  let ensemble: Ensemble;
  beforeAll(async () => {
    ensemble = await Ensemble.start({
      kind,
      settings: {
        ...SASL,
        "superUser.1": "root",
        "authProvider.2": "org.apache.zookeeper.server.auth.EnsembleAuthenticationProvider",
        ensembleAuthName: "ours",
      },
      properties: { [JAAS]: jaas, ...NO_FIPS },
    });
    return () => ensemble.close();
  });

  it("serves the Java client", async () => {
    const logins = ["Ann", "Root", "Eve", "Wrong", "Unknown"].map(javaSasl);
    const answers = await javaLogins(ensemble.hosts, logins, { [JAAS]: jaas, ...NO_FIPS });
    expect(answers).toEqual(["sasl:ann", "sasl:root super:", "sasl:eve", REFUSED, REFUSED]);
  });

  it("serves kazoo", async () => {
    const as = (username, password) => ({ sasl_options: { mechanism: "DIGEST-MD5", username, password } });
    const answers = await kazooLogins(ensemble.hosts, [as("ann", 'planted "secret"'), as("ann", "planted guess")]);
    expect(answers).toEqual(["sasl:ann", REFUSED]);
  });

  it("serves Zabra's client", async () => {
    const as = (user, password) => zabraLogin(ensemble.hosts, { sasl: { mechanism: "DIGEST-MD5", user, password } });
    expect(await as("root", "hüter")).toBe("sasl:root super:");
    expect(await as("eve", "€ 5")).toBe("sasl:eve");
    await expect(as("ann", "planted guess")).rejects.toMatchObject({ name: "AuthFailedError" });
    expect(ensemble.servers[0].log()).not.toContain("planted");
  });

  it("serves the command line", async () => {
    const asEve = (password) => commandLogin(ensemble.hosts, ["--sasl-user", "eve"], { ZABRA_SASL_PASSWORD: password });
    expect(await asEve("€ 5")).toBe("sasl:eve");
    expect(await commandLogin(ensemble.hosts, ["--jaas", jaas])).toBe("sasl:eve");
    await expect(asEve("guess")).rejects.toMatchObject({
      stdout: "",
      stderr: expect.stringMatching(/login|credentials/),
    });
  });

  it("hangs up, with no answer, on a client that means another ensemble", async () => {
    using wire = await Wire.open(ensemble.servers[0].port);
    expect(await wire.code(addAuth("ensemble", "ours"))).toBe(Code.Ok);
    await expect(wire.send(addAuth("ensemble", "theirs"))).rejects.toThrow(HungUp);
  });

  it("closes the session of a client without SASL, once that is required", async () => {
    const [server] = ensemble.servers;
    server.configure({ sessionRequireClientSASLAuth: true });
    await server.restart();
    using wire = await Wire.open(server.port);
    expect(await wire.code(addAuth("digest", "ann:x"))).toBe(Code.Ok);
    expect(await wire.code(exists("/"))).toBe(Code.SessionClosedRequireSaslAuth);
    await wire.closed;
    const sasl = { mechanism: "DIGEST-MD5", user: "eve", password: "€ 5" };
    expect(await zabraLogin(ensemble.hosts, { sasl })).toBe("sasl:eve");
  });
});

describe("Kerberos", () => {
  let kdc: Kdc;
  let jaas: string;
  let properties: Record<string, string>;
  beforeAll(async () => {
    kdc = await Kdc.start(join(folder, "kdc"));
    Object.assign(process.env, kdc.env);
    const sections = {
      Server: "zookeeper/localhost",
      Ann: "ann",
      Broker: "kafka/broker1",
      Hdfs: "nn/host7",
      Stale: "stale",
    };
    for (const principal of [...Object.values(sections), "other/localhost"]) kdc.add(principal);
    kdc.rekey("stale");
    kdc.kinit("ann");
    jaas = jaasFile(
      "kerberos.jaas",
      Object.entries(sections)
        .map(([name, who]) => kdc.jaasSection(name, who))
        .join(""),
    );
    properties = { [JAAS]: jaas, "java.security.krb5.conf": kdc.env.KRB5_CONFIG };
    return () => kdc.stop();
  });

  describe.each(["zookeeper", "zabra"])("on %s", (kind) => {
    let ensemble: Ensemble;
    let hosts: string;
    beforeAll(async () => {
      const settings = {
        ...SASL,
        "kerberos.removeRealmFromPrincipal": true,
        "security.auth_to_local": `RULE:[2:$1@$0](nn@${REALM})s/.*/hdfs/ DEFAULT`,
      };
      ensemble = await Ensemble.start({ kind, settings, properties });
      hosts = `localhost:${ensemble.servers[0].port}`;
      return () => ensemble.close();
    });

    it("serves the Java client", async () => {
      const to = (service, section) => ({ ...javaSasl(section), "zookeeper.server.principal": `${service}/localhost` });
      const logins = [
        ...["Ann", "Broker", "Hdfs", "Stale"].map((section) => to("zookeeper", section)),
        to("other", "Ann"),
      ];
      const answers = await javaLogins(ensemble.hosts, logins, properties);
      expect(answers).toEqual(["sasl:ann", "sasl:kafka/broker1", "sasl:hdfs/host7", REFUSED, REFUSED]);
    });

    it("serves kazoo", async () => {
      const to = (service) => ({ sasl_options: { mechanism: "GSSAPI", service } });
      expect(await kazooLogins(hosts, [to("zookeeper"), to("other")])).toEqual(["sasl:ann", REFUSED]);
    });

    it("serves the command line", async () => {
      expect(await commandLogin(hosts, ["--kerberos"])).toBe("sasl:ann");
      const flags = ["--keytab", kdc.keytab("kafka/broker1"), "--server-principal", "zookeeper/localhost"];
      expect(await commandLogin(ensemble.hosts, flags)).toBe("sasl:kafka/broker1");
    });

    it("serves Zabra's client, with tickets or a keytab", async () => {
      const as = (options) => zabraLogin(hosts, { sasl: { mechanism: "GSSAPI", ...options } });
      const withKeytab = (principal) => as({ principal, keytab: kdc.keytab(principal) });
      expect(await as({})).toBe("sasl:ann");
      expect(await withKeytab("kafka/broker1")).toBe("sasl:kafka/broker1");
      expect(await as({ keytab: kdc.keytab("nn/host7"), serverPrincipal: "zookeeper/_HOST" })).toBe("sasl:hdfs/host7");
      await expect(withKeytab("stale")).rejects.toThrow(kdc.keytab("stale"));
      await expect(as({ serverPrincipal: "other/localhost" })).rejects.toMatchObject({ name: "AuthFailedError" });
      await expect(as({ serverPrincipal: "nobody/localhost" })).rejects.toThrow(
        /nobody.*not found in Kerberos database/,
      );
    });
  });
});
