import { X509Certificate } from "node:crypto";
import { describe, expect, it } from "vitest";
import { isOneSequence } from "../../src/auth/der.ts";
import { loadPassword } from "../../src/auth/files.ts";
import { isForHost } from "../../src/auth/host-names.ts";
import { JaasFile } from "../../src/auth/jaas.ts";
import { principalNamer } from "../../src/auth/principal.ts";
import { loadKeyStore } from "../../src/auth/stores.ts";
import { negotiationOptions } from "../../src/auth/tls-names.ts";
import { x509Provider } from "../../src/auth/x509.ts";
import { certify, newKey } from "../support/certificates.ts";
import { digestSection, file, folder, PROVIDERS } from "./support.ts";

describe("a JAAS file", () => {
  const clean = `// For clients
Server {
  ${PROVIDERS}DigestLoginModule required
  /* two
     users */
  user_ann="se//cr;et \\"\\101\\""
  user_bob.b=plain;
};
`;
  const users = new Map([
    ["ann", 'se//cr;et "A"'],
    ["bob.b", "plain"],
  ]);

  it.each([
    ["as it is", clean],
    ["with CRLF and a byte-order mark", `\ufeff${clean.replaceAll("\n", "\r\n")}`],
    ["with spaces around =", clean.replaceAll("=", " \t= ").replace("required", "REQUIRED")],
    ["with no-break spaces from a web page", clean.replaceAll("  ", "\u00a0")],
  ])("reads %s", (_, text) => {
    expect(new JaasFile(file(text)).section("Server").users).toEqual(users);
  });

  it.each([
    [clean.replace("plain;", "plain"), "line 8: expected an option, or ; after the last one"],
    [clean.replace("};", "}"), "line 8: expected ; after the }"],
    [clean.replace('\\""', '\\"";'), "line 7: expected required after a login module"],
    [clean.replace("plain", '"planted'), "line 7: a quote is not closed"],
    [clean.replace("plain", "“planted”"), "line 7: a curly quote"],
    [clean.replace("plain", "my planted secret"), "line 7: expected = after the name of an option"],
    [clean.replace("required", "requierd"), "line 3: expected required"],
    [clean.replace("Digest", "Ldap"), "line 3: Zabra does not know the login module"],
    [clean.replace("//", "#"), "line 1: a comment starts with //"],
    [clean.replace("*/", ""), "line 4: a /* comment is never closed"],
    [clean.replace("plain", '"$\u007bplanted}"'), "line 7: a value refers to a property"],
    [clean + clean, "line 10: there is a second section named Server"],
    [clean.replace("Server", "server"), "has no section named Server. It has: server"],
    [Buffer.from(`\ufeff${clean}`, "utf16le"), "is not UTF-8"],
  ])("names the file, the line and the cause, and no secret: %#", (text, cause) => {
    const path = file(text);
    const read = () => new JaasFile(path).section("Server");
    expect(read).toThrow(path);
    expect(read).toThrow(cause);
    expect(read).not.toThrow(/planted|cr;et/);
  });

  it.each([
    ["usr_a=planted user_a=x", "x", "an option is not user_<name>"],
    ["user_a=x//planted\n", "x", "a / ends a word and starts a comment"],
    ['user_a="planted\n', "planted", "a quote is not closed"],
    ['user_a=""', "", "a user has the empty password"],
  ])("reads %j as Java does, and warns", (options, password, cause) => {
    const warnings = [];
    const jaas = new JaasFile(file(digestSection("Server", options)), undefined, (line) => warnings.push(line));
    expect(jaas.section("Server").users.get("a")).toBe(password);
    expect(warnings).toEqual([expect.stringContaining(`line 1: ${cause}`)]);
    expect(warnings[0]).not.toContain("planted");
  });

  it("takes values that Java wants in double quotes", () => {
    const { users } = new JaasFile(file(digestSection("Server", "user_a=1/p@ss user_b='b c'"))).section("Server");
    expect([...users.values()]).toEqual(["1/p@ss", "b c"]);
  });

  it("fills in properties, and takes Kafka's module for passwords", () => {
    const text = digestSection("Server", 'user_a="$\u007bsecret}!"').replace(
      `${PROVIDERS}Digest`,
      "org.apache.kafka.common.security.plain.Plain",
    );
    expect(new JaasFile(file(text), (name) => `<${name}>`).section("Server").users.get("a")).toBe("<secret>!");
  });
});

describe("auth_to_local", () => {
  const RULES = String.raw`RULE:[2:$1@$0]([nd]n@.*\.ORG)s/.*/hdfs/ RULE:[1:$1@$0](.*@AD)s/(.)(.*)@.*/$2\$$1/
    RULE:[2:$1;$2](.*;admin)s/[aeiou;]//g RULE:[1:$1@$0](.*@RAW) DEFAULT`;
  const name = (principal, removeHost = true, removeRealm = true) =>
    principalNamer({ rules: RULES, removeHost, removeRealm }, "HOME")(principal);

  it.each([
    ["ann@HOME", "ann"],
    ["kafka/b1@HOME", "kafka"],
    ["nn/h@X.ORG", "hdfs"],
    ["xnn/h@X.ORG", "xnn/h@X.ORG"],
    ["ann@AD", "nn$a"],
    ["joe/admin@ANY", "jdmn"],
    ["ann@RAW", "ann@RAW"],
    ["ann@ELSEWHERE", "ann@ELSEWHERE"],
    ["plain", "plain"],
  ])("turns %s into %s", (principal, id) => expect(name(principal)).toBe(id));

  it("keeps the host and the realm unless told otherwise", () => {
    expect(name("nn/h@X.ORG", false, false)).toBe("hdfs/h@X.ORG");
    expect(name("kafka/b1@HOME", true, false)).toBe("kafka@HOME");
  });

  it.each(["RULE:1", "DEFAULT RULE:[1:$2]", "RULE:[1:$1](*)", String.raw`RULE:[1:$1](\p{Lower}+)`])(
    "refuses %s",
    (rules) => {
      expect(() => principalNamer({ rules }, "")).toThrow(/auth_to_local is wrong at "RULE/);
    },
  );
});

describe("a key store", () => {
  const own = certify("own");

  it("reads PEM that was pasted or saved on Windows", async () => {
    const pasted = `\ufeffBag Attributes\n${own.cert}\n${own.key}`.replaceAll("\n", " \r\n    ");
    expect((await loadKeyStore({ location: file(pasted) })).cert).toBe(own.cert);
  });

  it.each([
    [own.cert, "it holds no private key"],
    [newKey() + own.cert, "it holds no certificate for its key"],
    [certify("old", { expired: true }).pem, "the certificate of CN=old expired on"],
    [own.pem.slice(0, -100), "a CERTIFICATE block is cut short"],
    ["", "it is not in the PEM, PKCS12 or JKS format"],
  ])("names the file and the cause: %#", async (content, cause) => {
    const location = file(content);
    await expect(loadKeyStore({ location })).rejects.toThrow(`key store ${location}: ${cause}`);
  });

  it.each([
    ["3000", true],
    ["3003020100", true],
    ["30820003020100", true],
    ["30800201000000", true],
    ["", false],
    ["30", false],
    ["3080", false],
    ["30ff00", false],
    ["308200", false],
    ["3103020100", false],
    ["3004020100", false],
    ["3002020100", false],
    ["3080020101", false],
  ])("tells a decrypted part from noise: %j", (hex, isSound) => {
    expect(isOneSequence(Buffer.from(hex, "hex"))).toBe(isSound);
  });

  it("names a file that cannot be read", async () => {
    await expect(loadKeyStore({ location: folder })).rejects.toThrow(`Cannot read the key store ${folder}`);
  });

  it("takes a password file without its line end", async () => {
    expect(await loadPassword(file("\ufeff pass word \r\n"))).toBe(" pass word ");
  });
});

describe("names", () => {
  const options = (lists) => negotiationOptions("ssl.", lists, () => {});

  it("turns Java's cipher suites into OpenSSL's, and offers no version that has none", () => {
    const cipherSuites = [
      "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256",
      "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
      "TLS_RSA_WITH_AES_256_GCM_SHA384",
      "SSL_RSA_WITH_RC4_128_MD5",
    ];
    expect(options({ cipherSuites })).toEqual({
      ciphers: "ECDHE-ECDSA-AES128-SHA256:ECDHE-RSA-CHACHA20-POLY1305:AES256-GCM-SHA384",
      minVersion: "TLSv1.2",
      maxVersion: "TLSv1.2",
    });
    expect(options({ cipherSuites: ["TLS_AES_128_GCM_SHA256"] }).minVersion).toBe("TLSv1.3");
    expect(() => options({ cipherSuites, protocols: ["TLSv1.3"] })).toThrow("leave no cipher suite");
    expect(() => options({ protocols: ["TLSv1.1"] })).toThrow("leave no cipher suite");
  });

  it("looks for a host in the common name only where there are no alternative names", () => {
    const isFor = (hosts, host) => isForHost(new X509Certificate(certify("zk1.test", { hosts }).cert), host);
    expect(isFor([], "ZK1.test")).toBe(true);
    expect(isFor(["10.0.0.1"], "zk1.test")).toBe(false);
    expect(isFor(["10.0.0.1"], "10.0.0.1")).toBe(true);
    expect(isFor(["*.zk.test"], "a.zk.test")).toBe(true);
    expect(isFor(["*.zk.test"], "a.b.zk.test")).toBe(false);
  });

  it("lets an x509 ACL name only what can be a subject", () => {
    const { isValid } = x509Provider();
    const valid = ["CN=a", 'cn=a\\,b, O="x, y"+1.2.3=#0500', "EMAILADDRESS=a@b"];
    expect([...valid, "ann", "CN=a,", "XX=a", "CN=a<b"].filter(isValid)).toEqual(valid);
  });
});
