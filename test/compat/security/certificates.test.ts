/** Certificates, lists and stores as the real openssl and keytool make them. */
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { get } from "node:https";
import { join } from "node:path";
import { connect } from "node:tls";
import { describe, expect, it, onTestFinished } from "vitest";
import { isForHost } from "../../../src/auth/host-names.ts";
import { loadKeyStore, loadTrustStore, readStores } from "../../../src/auth/stores.ts";
import { subjectName } from "../../../src/auth/x509.ts";
import { connect as connectClient } from "../../../src/client/index.ts";
import { startServer } from "../../../src/server/index.ts";
import { file, folder, newFolder, recorder } from "../../security/support.ts";
import { freePort, HOST } from "../../support/ports.ts";
import { whoAmI } from "../../support/requests.ts";
import { until } from "../../support/until.ts";
import { Wire } from "../../support/wire.ts";
import { Pki, STORE_PASSWORD } from "./pki.ts";

const EC = "ec -pkeyopt ec_paramgen_curve:P-256";
const AUTHORITY = ["basicConstraints=critical,CA:TRUE"];
const pki = new Pki(join(folder, "pki"));
let made = 0;

/** It has the given extensions and no others. Without an issuer it signs itself. */
function make(subject, { issuer = undefined, extensions = ["subjectKeyIdentifier=hash"], key = EC, flags = "" } = {}) {
  const name = `made-${made++}`;
  const request = `req -config ${file("[req]\ndistinguished_name=name\nstring_mask=default\n[name]\n")} -utf8`;
  pki.openssl(`${request} -newkey ${key} -nodes -keyout ${name}.key -out ${name}.csr -subj`, subject);
  const signer = issuer ? `-CA ${issuer.name}.crt -CAkey ${issuer.name}.key` : `-key ${name}.key`;
  const listed = extensions.length > 0 ? ` -extfile ${file(extensions.join("\n"))}` : "";
  pki.openssl(`x509 -req -days 2 -in ${name}.csr -out ${name}.crt ${signer}${listed}${flags}`);
  const cert = pki.read(`${name}.crt`);
  return { name, key: pki.read(`${name}.key`), cert, chain: cert + (issuer?.chain ?? "") };
}

function listOf(issuer, revoked = [], { flags = "", extension = "" } = {}) {
  const database = file("");
  const settings = `[ca]\ndefault_ca=own\n[own]\ndatabase=${database}\ndefault_md=default\ndefault_crl_days=2\n[x]\n`;
  const command = `ca -config ${file(settings + extension)} -cert ${issuer.name}.crt -keyfile ${issuer.name}.key`;
  for (const { name } of revoked) pki.openssl(`${command} -revoke ${name}.crt`);
  pki.openssl(`${command} -gencrl -crlexts x -out ${database}.crl${flags}`);
  return readFileSync(`${database}.crl`, "utf8");
}

const forHost = [`subjectAltName=IP:${HOST}`];
const root = make("/CN=root", { extensions: AUTHORITY });
const middle = make("/CN=middle", { issuer: root, extensions: AUTHORITY });
const own = make("/CN=server", { issuer: root, extensions: forHost });
const [ann, bob] = ["/CN=ann", "/CN=bob"].map((subject) => make(subject, { issuer: middle }));

async function serve(trusted, settings = {}) {
  const log = recorder();
  const stores = { "ssl.keyStore.location": file(own.key + own.cert), "ssl.trustStore.location": file(trusted) };
  const server = await startServer({
    dataDir: newFolder(),
    clientPort: 0,
    settings: { preAllocSize: 64, "client.portUnification": true, ...stores, ...settings },
    log,
  });
  onTestFinished(() => server.stop());
  const port = Number(server.connectString.split(":")[1]);
  const nameOf = async ({ key, chain }, options = {}) => {
    using wire = new Wire(connect({ host: HOST, port, rejectUnauthorized: false, key, cert: chain, ...options }));
    try {
      await wire.handshake();
    } catch {
      return "refused";
    }
    return (await wire.ok(whoAmI())).find(({ scheme }) => scheme === "x509").id;
  };
  return { log, port, nameOf };
}

describe("revocation", () => {
  const both = root.cert + middle.cert;
  const revokesBob = listOf(middle, [bob]);
  const stale = { flags: " -crl_lastupdate 20200101000000Z -crl_nextupdate 20200102000000Z" };
  const scoped = (scope) => ({ extension: `issuingDistributionPoint=critical,@s\n[s]\n${scope}` });
  const nobody = ["refused", "refused"];

  it.each([
    ["root, intermediate and both lists", both + listOf(root) + revokesBob, ["CN=ann", "refused"]],
    ["no list from the root, which Java does not ask for", both + revokesBob, ["CN=ann", "refused"]],
    ["the intermediate alone", middle.cert + revokesBob, ["CN=ann", "refused"]],
    ["the root and both lists", root.cert + listOf(root) + revokesBob, ["CN=ann", "refused"]],
    ["a pinned certificate", ann.cert + listOf(root), ["CN=ann", "refused"]],
    ["a pinned certificate that is revoked", middle.cert + bob.cert + revokesBob, ["CN=ann", "refused"]],
    ["a list for users", both + listOf(middle, [bob], scoped("onlyuser=TRUE")), ["CN=ann", "refused"]],
    ["the root, and no list from it", root.cert + revokesBob, nobody],
    ["a revoked intermediate", root.cert + listOf(root, [middle]) + listOf(middle), nobody],
    ["a revoked intermediate in the store", both + listOf(root, [middle]) + listOf(middle), nobody],
    ["a list that is out of date", both + listOf(middle, [], stale), nobody],
    ["a list from a namesake", both + listOf(make("/CN=middle", { extensions: AUTHORITY })), nobody],
    ["a list for authorities", both + listOf(middle, [], scoped("onlyCA=TRUE")), nobody],
    ["a list for another address", both + listOf(middle, [], scoped("fullname=URI:file:/other")), nobody],
    ["a list of changes", both + listOf(middle, [], { extension: "2.5.29.27=critical,DER:020101" }), nobody],
  ])("with %s", async (_, trusted, names) => {
    const { nameOf } = await serve(trusted, { "ssl.crl": true });
    expect([await nameOf(ann), await nameOf(bob)]).toEqual(names);
  });

  it.each([
    ["ed25519", ""],
    ["rsa:2048", " -md sha384 -sigopt rsa_padding_mode:pss"],
  ])("checks the signature of an authority with %s%s", async (key, flags) => {
    const issuer = make("/CN=other", { key, extensions: AUTHORITY });
    const [good, bad] = ["/CN=good", "/CN=bad"].map((subject) => make(subject, { issuer }));
    const { nameOf, log } = await serve(issuer.cert + listOf(issuer, [bad], { flags }), { "ssl.crl": true });
    expect([await nameOf(good), await nameOf(bad)]).toEqual(["CN=good", "refused"]);
    await until(() => log.text().includes("CN=bad: certificate revoked"));
  });
});

describe("trust", () => {
  const pinned = make("/CN=pinned", { extensions: ["keyUsage=digitalSignature,keyCertSign"] });
  const forged = make("/CN=ops", { issuer: pinned, extensions: forHost });

  it("lets a pinned certificate stand for itself alone", async () => {
    const deputy = make("/CN=deputy", { issuer: pinned, extensions: AUTHORITY });
    const { nameOf } = await serve(pinned.cert);
    const shown = [pinned, forged, make("/CN=ops", { issuer: deputy })];
    expect(await Promise.all(shown.map((one) => nameOf(one)))).toEqual(["CN=pinned", "refused", "refused"]);
    const asBefore = await serve(pinned.cert, { "jdk.security.allowNonCaAnchor": true });
    expect(await asBefore.nameOf(forged)).toBe("CN=ops");
  });

  it("does the same in the command line's stores", async () => {
    const { port } = await serve(root.cert, {
      "ssl.keyStore.location": file(forged.key + forged.cert),
      "ssl.clientAuth": "none",
    });
    const tls = await readStores({ trustStore: { location: file(pinned.cert) } });
    await expect(once(connect({ ...tls, host: HOST, port }), "secureConnect")).rejects.toThrow("is not an authority");
  });

  it("takes a root of the first version, and no certificate that is meant for another use", async () => {
    const issuer = make("/CN=old", { extensions: [] });
    const { nameOf } = await serve(issuer.cert);
    expect(await nameOf(make("/CN=ann", { issuer }))).toBe("CN=ann");
    expect(await nameOf(make("/CN=ann", { issuer, extensions: ["extendedKeyUsage=serverAuth"] }))).toBe("refused");
  });

  it("offers RSA key exchange only where it is named", async () => {
    const rsa = make("/CN=server", { key: "rsa:2048" });
    const settings = { "ssl.keyStore.location": file(rsa.key + rsa.cert) };
    const offering = (ciphers) => ({ ciphers, maxVersion: "TLSv1.2" });
    const { nameOf } = await serve(root.cert, settings);
    expect(await nameOf(ann, offering("ECDHE-RSA-AES128-GCM-SHA256"))).toBe("CN=ann");
    expect(await nameOf(ann, offering("AES128-GCM-SHA256:AES256-SHA"))).toBe("refused");
    const named = await serve(root.cert, { ...settings, "ssl.ciphersuites": "TLS_RSA_WITH_AES_128_GCM_SHA256" });
    expect(await named.nameOf(ann, offering("AES128-GCM-SHA256"))).toBe("CN=ann");
  });
});

describe("an identity on the admin port", () => {
  const peers = make("/CN=peers", { extensions: AUTHORITY });
  const [ops, revoked] = [0, 1].map(() => make("/CN=ops", { issuer: root }));
  const ofPeers = make("/CN=ops", { issuer: peers });

  it.each([
    ["separate authorities", peers.cert, {}, [200, "refused", 401]],
    ["both authorities among the peers'", peers.cert + root.cert, {}, [200, 401, 401]],
    ["a certificate needed", peers.cert + root.cert, { "admin.needClientAuth": true }, [200, 401, 401]],
    ["a peer's certificate needed", peers.cert, { "admin.needClientAuth": true }, ["refused", "refused", 401]],
    ["the old way", peers.cert + root.cert, { "zabra.admin.identifyByQuorumTrustStore": true }, [200, 200, 200]],
  ])("comes from the client trust store: %s", async (_, trusted, settings, statuses) => {
    const port = await freePort();
    await serve(root.cert + listOf(root, [revoked]), {
      "ssl.crl": true,
      "X509AuthenticationProvider.superUser": "CN=ops",
      "ssl.quorum.keyStore.location": file(own.key + own.cert),
      "ssl.quorum.trustStore.location": file(trusted),
      "admin.enableServer": true,
      "admin.serverAddress": HOST,
      "admin.serverPort": port,
      "admin.forceHttps": true,
      "admin.rateLimiterIntervalInMS": 0,
      ...settings,
    });
    const request = { host: HOST, port, path: "/commands/snapshot", headers: { authorization: "x509" }, agent: false };
    const seen = [];
    for (const { key, cert } of [ops, revoked, ofPeers]) {
      const answer = await once(get({ ...request, ca: root.cert, key, cert }), "response").catch(() => undefined);
      await answer?.[0].toArray();
      seen.push(answer?.[0].statusCode ?? "refused");
    }
    expect(seen).toEqual(statuses);
  });
});

describe("names", () => {
  it.each([
    ["/CN=x", "DNS:*.zabra-peers", ["zabra-0.zabra-peers"], ["a.b.zabra-peers", "zabra-peers", "x"]],
    [
      "/CN=x",
      "DNS:ZK-*.example.com",
      ["zk-1.EXAMPLE.com", "zk-1.example.com."],
      ["db-1.example.com", "zk-1.a.example.com"],
    ],
    ["/CN=x", "DNS:zk.*.test,DNS:ab*ba", ["zk.eu.test", "abba"], ["zk.test", "aba"]],
    ["/CN=zk1.test", "email:a@b.test,URI:spiffe://b.test/zk", ["zk1.test"], ["b.test"]],
    ["/CN=x", "@n\n[n]\nURI=http://a/, DNS:zk1.test, b", ["x"], ["zk1.test"]],
    ["/CN=zk1.test/OU=a/CN=zk2.test", "", ["zk2.test"], ["zk1.test"]],
    ["/CN=10.0.0.1", "", ["10.0.0.1"], ["10.0.0.2"]],
    ["/CN=x", "DNS:10.0.0.1,IP:::1", ["0:0::1"], ["10.0.0.1", "x"]],
  ])("%s with %j", (subject, names, hosts, others) => {
    const certificate = new X509Certificate(
      make(subject, { extensions: names ? [`subjectAltName=${names}`] : [] }).cert,
    );
    expect([...hosts, ...others].filter((host) => isForHost(certificate, host))).toEqual(hosts);
  });

  it("hold for Zabra's client too", async () => {
    const wild = make("/CN=x", { issuer: root, extensions: ["subjectAltName=DNS:*.zabra-peers"] });
    const { port } = await serve(root.cert, { "ssl.keyStore.location": file(wild.key + wild.cert) });
    const tls = { ca: root.cert, key: ann.key, cert: ann.chain, servername: "zabra-0.zabra-peers" };
    await using zk = await connectClient(`${HOST}:${port}`, { tls, connectTimeout: 10_000 });
    expect(await zk.whoAmI()).toContainEqual({ scheme: "x509", id: "CN=ann" });
  });

  it("are spelled as keytool spells them, whatever their string type", () => {
    // openssl picks T61String for the first, BMPString for the second and UTF8String for the third.
    const { name, cert } = make("/O=Zoë/OU=Łódź/CN=a😀");
    expect(subjectName(new X509Certificate(cert))).toBe("CN=a😀,OU=Łódź,O=Zoë");
    const shown = pki.keytool(`-printcert -file ${name}.crt -J-Dfile.encoding=UTF-8 -J-Dstdout.encoding=UTF-8`);
    expect(shown).toContain("CN=a😀, OU=Łódź, O=Zoë");
  });
});

describe("PKCS12", () => {
  function pack({ name }, password, flags = "") {
    const location = pki.path(`${made++}.p12`);
    pki.openssl(
      `pkcs12 -export -inkey ${name}.key -in ${name}.crt -out ${location}${flags} -passout`,
      `pass:${password}`,
    );
    return { location, password };
  }

  it("lets timers run while it derives keys, so that a reload holds up no heartbeat", async () => {
    const store = pack(make("/CN=server"), STORE_PASSWORD, " -iter 100000 -keypbe NONE -certpbe NONE");
    await loadKeyStore(store);
    let beats = 0;
    const heartbeat = setInterval(() => beats++, 0);
    await loadKeyStore(store).finally(() => clearInterval(heartbeat));
    // Reading the file accounts for a handful.
    expect(beats).toBeGreaterThan(20);
  });

  it.each([
    ["a long PSS salt", "rsa:2048", " -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:max"],
    ["a PSS key", "rsa-pss -pkeyopt rsa_keygen_bits:2048", ""],
    ["an Ed25519 key", "ed25519", ""],
  ])("serves with %s", async (_, key, flags) => {
    const server = make("/CN=server", { key, flags, extensions: forHost });
    const { location, password } = pack(server, STORE_PASSWORD);
    expect((await loadKeyStore({ location, password })).cert).toBe(server.cert);
    const { nameOf } = await serve(root.cert, { "ssl.keyStore.location": location, "ssl.keyStore.password": password });
    expect(await nameOf(ann, { ca: server.cert, rejectUnauthorized: true })).toBe("CN=ann");
  });

  it.each([
    "",
    " -legacy",
    " -legacy -certpbe PBE-SHA1-RC2-128 -keypbe PBE-SHA1-2DES",
    " -certpbe aes-128-cbc -keypbe des-ede3-cbc -macalg sha512 -nomaciter",
    " -nomac",
  ])("takes any password with%s", async (flags) => {
    for (const password of ["pässwörd €😀", ""]) {
      const store = pack(own, password, flags);
      expect((await loadKeyStore(store)).cert).toBe(own.cert);
      await expect(loadKeyStore({ ...store, password: "güess" })).rejects.toThrow("the password is wrong");
    }
  });

  // Such a store has no signature to check a password by, and one wrong key in 256 leaves a valid padding.
  it.each([
    ["its key in AES", " -certpbe NONE", loadKeyStore],
    ["its key in triple DES", " -certpbe NONE -keypbe PBE-SHA1-3DES", loadKeyStore],
    ["its certificates in AES", " -certpbe aes-256-cbc", loadTrustStore],
    ["its certificates in RC2", " -legacy -certpbe PBE-SHA1-RC2-40", loadTrustStore],
  ])("blames the password for every wrong one, with no MAC and %s", async (_, flags, load) => {
    const { location } = pack(own, STORE_PASSWORD, ` -iter 1 -nomac${flags}`);
    const causes = new Set();
    for (let guess = 0; guess < 1500; guess++) {
      causes.add(
        await load({ location, password: `guess ${guess}` }).catch(({ message }) => message.split(".p12: ")[1]),
      );
    }
    expect([...causes]).toEqual(["the password is wrong or missing, or the file is damaged."]);
  });

  it("passes over secret keys", async () => {
    const store = pack(own, STORE_PASSWORD);
    pki.keytool(`-genseckey -alias secret -keyalg AES -keysize 128 -keystore ${store.location}`);
    pki.keytool(`-importcert -alias root -file ${root.name}.crt -keystore ${store.location}`);
    expect((await loadKeyStore(store)).cert).toBe(own.cert + root.cert);
    expect((await loadTrustStore(store)).certificates.map(String)).toEqual([root.cert]);
  });

  it("names a certificate in DER as the mistake", async () => {
    writeFileSync(pki.path("own.der"), new X509Certificate(own.cert).raw);
    await expect(loadTrustStore({ location: pki.path("own.der") })).rejects.toThrow("must be converted to PEM");
  });
});
