import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect } from "node:tls";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { loadKeyStore, loadTrustStore, readStores } from "../../../src/auth/stores.ts";
import { subjectName } from "../../../src/auth/x509.ts";
import { Ensemble } from "../../support/ensemble.ts";
import { freePort, HOST } from "../../support/ports.ts";
import { until } from "../../support/until.ts";
import { Wire } from "../../support/wire.ts";
import { commandLogin, javaLogins, kazooLogins, REFUSED, zabraLogin } from "./clients.ts";
import { Pki, STORE_PASSWORD, storeSettings } from "./pki.ts";

const folder = mkdtempSync(join(tmpdir(), "zabra-tls-"));
afterAll(() => rmSync(folder, { recursive: true }));

/** Each is spelled by the real server too. */
const SUBJECTS = {
  ann: ["/C=DE/O=Acme, Inc./OU=Ops/CN=ann", "CN=ann,OU=Ops,O=Acme\\, Inc.,C=DE"],
  odd: [
    '/DC=org/emailAddress=a@b.c/CN= Zoë #1 <"x">;y=z\\\\ /UID=7+OU=b/street=Elm/serialNumber=5',
    '2.5.4.5=#130135,STREET=Elm,OU=b+UID=7,CN=\\ Zoë \\#1 \\<\\"x\\"\\>\\;y\\=z\\\\\\ ,1.2.840.113549.1.9.1=#16056140622e63,DC=org',
  ],
};

const pki = new Pki(join(folder, "ours"));
const strangers = new Pki(join(folder, "theirs"), "Other CA");
const withPassword = (location) => ({ location, password: STORE_PASSWORD });

beforeAll(() => {
  pki.issue("server", { hosts: `IP:${HOST}`, rsa: true });
  for (const [name, [subject]] of Object.entries(SUBJECTS)) pki.issue(name, { subject });
  for (const name of ["root", "revoked"]) pki.issue(name);
  pki.issue("expired", { expired: true });
  pki.revoke("revoked");
  strangers.issue("ann", { subject: SUBJECTS.ann[0] });
  pki.toJks("server");
  pki.toJks("ann");
  pki.trustStore("JKS");
  pki.trustStore("PKCS12");
});

describe("stores", () => {
  const nameIn = async (location) => (await loadKeyStore(withPassword(location))).chain.map(subjectName);

  it("reads what openssl writes", async () => {
    const chain = ["CN=root", "CN=Test CA"];
    expect(await nameIn(pki.toPkcs12("root"))).toEqual(chain);
    // RC2 and triple DES, as OpenSSL 1 and Java 8 wrote them.
    expect(await nameIn(pki.toPkcs12("root", "-legacy"))).toEqual(chain);
    for (const command of ["pkcs8 -topk8", "ec -aes256"]) {
      pki.openssl(`${command} -in root.key -out sealed.key -passout pass:${STORE_PASSWORD}`);
      writeFileSync(pki.path("sealed.pem"), pki.read("ca.crt") + pki.read("root.crt") + pki.read("sealed.key"));
      expect(await nameIn(pki.path("sealed.pem"))).toEqual(chain);
      await expect(loadKeyStore({ location: pki.path("sealed.pem") })).rejects.toThrow(/sealed.pem: the password/);
    }
  });

  it("reads what keytool writes, and trusts what Java would", async () => {
    // By default that is PKCS12, whatever the file is called.
    pki.keytool("-genkeypair -keyalg RSA -alias own -dname CN=own -keystore both.jks");
    pki.keytool("-importcert -alias ca -file ca.crt -keystore both.jks");
    expect(await nameIn(pki.path("both.jks"))).toEqual(["CN=own"]);
    for (const file of ["both.jks", "trust.jks", "trust.p12"]) {
      const { certificates } = await loadTrustStore(withPassword(pki.path(file)));
      expect(certificates.map(({ raw }) => raw)).toEqual([new X509Certificate(pki.read("ca.crt")).raw]);
    }
    await expect(loadTrustStore(withPassword(pki.path("ann.jks")))).rejects.toThrow("no trusted certificate");
    await expect(loadKeyStore(withPassword(pki.path("trust.jks")))).rejects.toThrow("no private key");
  });

  it.each(["server.jks", "server.p12"])("names %s and the cause", async (file) => {
    const location = pki.path(file);
    await expect(loadKeyStore({ location, password: "guess" })).rejects.toThrow(`${location}: the password is wrong`);
    writeFileSync(pki.path("cut"), readFileSync(location).subarray(0, 900));
    await expect(loadKeyStore(withPassword(pki.path("cut")))).rejects.toThrow(/cut: .*(damaged|not sound)/);
  });
});

// The same files and the same answers, on both servers.
describe.each(["zookeeper", "zabra"])("TLS on %s", (kind) => {
  let hosts: string;
  let ensemble: Ensemble;
  beforeAll(async () => {
    const secureClientPort = await freePort();
    const settings = {
      serverCnxnFactory: "org.apache.zookeeper.server.NettyServerCnxnFactory",
      secureClientPort,
      secureClientPortAddress: HOST,
      ...storeSettings("ssl.", pki.path("server.jks"), pki.path("trust.p12")),
      "ssl.enabledProtocols": "TLSv1.2",
      "ssl.ciphersuites": "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
      "ssl.crl": true,
      "X509AuthenticationProvider.superUser": "CN=root",
    };
    ensemble = await Ensemble.start({ kind, settings });
    hosts = `${HOST}:${secureClientPort}`;
    return () => ensemble.close();
  });

  it("serves the Java client", async () => {
    const as = (keyStore) => ({
      "zookeeper.client.secure": true,
      "zookeeper.clientCnxnSocket": "org.apache.zookeeper.ClientCnxnSocketNetty",
      ...storeSettings("zookeeper.ssl.", keyStore, pki.path("trust.jks")),
    });
    const welcome = ["ann.jks", "odd.pem", "root.pem"].map((file) => pki.path(file));
    const unwelcome = [pki.path("revoked.pem"), pki.path("expired.pem"), strangers.path("ann.pem"), undefined];
    expect(await javaLogins(hosts, [...welcome, ...unwelcome].map(as))).toEqual([
      `x509:${SUBJECTS.ann[1]}`,
      `x509:${SUBJECTS.odd[1]}`,
      "super: x509:CN=root",
      ...unwelcome.map(() => REFUSED),
    ]);
  });

  it("serves kazoo", async () => {
    const login = {
      use_ssl: true,
      ca: pki.path("ca.crt"),
      certfile: pki.path("ann.crt"),
      keyfile: pki.path("ann.key"),
    };
    expect(await kazooLogins(hosts, [login])).toEqual([`x509:${SUBJECTS.ann[1]}`]);
  });

  it("serves the command line", async () => {
    const flags = ["--trust-store", pki.path("trust.p12"), "--key-store", pki.path("ann.jks")];
    const passwords = { ZABRA_TRUST_STORE_PASSWORD: STORE_PASSWORD, ZABRA_KEY_STORE_PASSWORD: STORE_PASSWORD };
    expect(await commandLogin(hosts, flags, passwords)).toBe(`x509:${SUBJECTS.ann[1]}`);
  });

  it("serves Zabra's client, which checks the server in turn", async () => {
    const tls = await readStores({
      keyStore: withPassword(pki.path("ann.p12")),
      trustStore: withPassword(pki.path("trust.jks")),
    });
    expect(await zabraLogin(hosts, { tls })).toBe(`x509:${SUBJECTS.ann[1]}`);
    const refusals = [
      [{ ca: strangers.read("ca.crt") }, /certificate/],
      [{ servername: "elsewhere.test" }, /elsewhere.test/],
      [{ minVersion: "TLSv1.3" }, /protocol version/],
      [{ ciphers: "ECDHE-RSA-AES128-GCM-SHA256" }, /handshake failure/],
    ];
    // On a busy machine an attempt may time out before its handshake ends, and then it names no cause.
    const refuse = ([change, why]) =>
      until(() =>
        zabraLogin(hosts, { tls: { ...tls, ...change }, connectTimeout: 1500 }).then(
          (login) => expect.unreachable(`${login} got in`),
          ({ message }) => why.test(message),
        ),
      );
    await Promise.all(refusals.map(refuse));
    expect(ensemble.servers[0].log()).not.toContain(STORE_PASSWORD);
  });
});

describe("revocation on Zabra", () => {
  it("takes a list from the trust store as it is renewed, and from an http address", async () => {
    const lists = createServer((_, response) => response.end(readFileSync(own.path("ca.crl")))).listen(0, HOST);
    await once(lists, "listening");
    const own = new Pki(join(folder, "revoking"));
    own.listAddress = `http://${HOST}:${lists.address().port}/ca.crl`;
    const keyStore = own.issue("server", { hosts: `IP:${HOST}` });
    for (const name of ["ann", "bob", "eve"]) own.issue(name);
    own.revoke("ann");
    const trust = own.path("trust.pem");
    writeFileSync(trust, own.read("ca.crt"));
    const settings = {
      ...storeSettings("ssl.", keyStore, trust),
      "ssl.crl": true,
      "client.portUnification": true,
      "client.certReload": true,
    };
    await using ensemble = await Ensemble.start({ settings });
    const [server] = ensemble.servers;
    const getsIn = async (name) => {
      using wire = new Wire(
        connect({
          host: HOST,
          port: server.port,
          ca: own.read("ca.crt"),
          key: own.read(`${name}.key`),
          cert: own.read(`${name}.crt`),
        }),
      );
      return await wire.handshake().then(
        () => true,
        () => false,
      );
    };
    expect([await getsIn("ann"), await getsIn("bob")]).toEqual([false, true]);
    await until(() => server.log().includes("CN=ann: certificate revoked"));

    lists.close().closeAllConnections();
    own.revoke("bob");
    writeFileSync(trust, own.read("ca.crt") + own.read("ca.crl.pem"));
    await until(async () => !(await getsIn("bob")));
    expect(await getsIn("eve")).toBe(true);

    await server.kill();
    writeFileSync(trust, own.read("ca.crt"));
    expect(await server.start().exited()).toBe(1);
    expect(server.log()).toContain(`Cannot get the revocation list at ${own.listAddress}`);
  });
});
