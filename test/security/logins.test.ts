import { afterEach, describe, expect, it, vi } from "vitest";
import { DigestMd5Server } from "../../src/auth/digest-md5.ts";
import { logIn } from "../../src/auth/sasl-client.ts";
import { loadConfig } from "../../src/config/config.ts";
import { openSecurity } from "../../src/host/security/index.ts";
import { Code, Permission } from "../../src/protocol/codes.ts";
import { settingLines } from "../support/server-process.ts";
import { digestSection, file, JAAS, PROVIDERS, recorder } from "./support.ts";

const SASL = {
  "authProvider.1": `${PROVIDERS}SASLAuthenticationProvider`,
  [JAAS]: file(digestSection("Server", 'user_ann="planted" user_super="planted too"')),
};

async function open(settings, authProviders = []) {
  const log = recorder();
  const { authority } = await openSecurity(loadConfig({ defines: settingLines(settings) }), log, { authProviders });
  const login = authority.login({ address: "10.0.0.1" });
  const sasl = (token) => new Promise((resolve) => login.sasl(token, resolve));
  return {
    authority,
    login,
    log,
    sasl,
    addAuth: (scheme, text) => new Promise((resolve) => login.addAuth(scheme, Buffer.from(text), resolve)),
    mayRead: (scheme, id) =>
      authority.permits([{ perms: Permission.read, scheme, id }], Permission.read, login.identities),
    /** Resolves with the server's last answer. */
    async logIn(user, password) {
      let last: unknown;
      const exchange = async (token) => {
        last = await sasl(token);
        return last.token;
      };
      await logIn({ mechanism: "DIGEST-MD5", user, password }, "", exchange).catch(() => {});
      return last;
    },
  };
}

afterEach(() => {
  vi.useRealTimers();
});

describe("DIGEST-MD5", () => {
  it("is off, with a warning, where the section is empty", async () => {
    const { log, logIn, login } = await open({ ...SASL, [JAAS]: file("Server {};") });
    expect(log.text()).toContain("No client can log in with SASL");
    await logIn("ann", "");
    expect(login.identities.map(({ scheme }) => scheme)).toEqual(["ip"]);
  });

  it("agrees with the example in RFC 2831", async () => {
    const server = new DigestMd5Server(
      { name: "imap", host: "elwood.innosoft.com" },
      new Map([["chris", "secret"]]),
      "OA6MG9tEQGm2hh",
    );
    await server.step(Buffer.alloc(0));
    const answer = `charset=utf-8,username="chris",realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",nc=00000001,
      cnonce="OA6MHXh6VqTrRk",digest-uri="imap/elwood.innosoft.com",response=d388dad90d4bbd760a152321f2143af7,qop=auth`;
    const token = Buffer.from("rspauth=ea40f60335c427b5527b84dbabcdfffd");
    expect(await server.step(Buffer.from(answer))).toEqual({ user: "chris", token });
  });

  it("does not take an answer twice", async () => {
    const [first, second] = [await open(SASL), await open(SASL)];
    const sent = [];
    const exchange = async (token) => sent.push(token) && (await first.sasl(token)).token;
    await logIn({ mechanism: "DIGEST-MD5", user: "ann", password: "planted" }, "", exchange);
    await second.sasl(sent[0]);
    expect((await second.sasl(sent[1])).code).toBe(Code.AuthFailed);
  });

  it("makes the client refuse a server that does not know the password", async () => {
    const replies = ['nonce="1"', "rspauth=00"].map((text) => Buffer.from(text));
    const login = logIn({ mechanism: "DIGEST-MD5", user: "ann", password: "x" }, "", async () => replies.shift());
    await expect(login).rejects.toThrow("did not prove");
  });

  it.each([Buffer.from('username="ann'), Buffer.alloc(5000, "a=b,"), Buffer.alloc(70_000)])(
    "refuses bad token %#",
    async (token) => {
      const { sasl } = await open(SASL);
      await sasl(Buffer.alloc(0));
      expect(await sasl(token)).toEqual({ code: Code.AuthFailed, token: null, closeSession: true });
    },
  );

  it.each([
    [{}, Code.AuthFailed, true],
    [{ allowSaslFailedClients: true }, Code.Ok, false],
    [{ allowSaslFailedClients: true, sessionRequireClientSASLAuth: true }, Code.SessionClosedRequireSaslAuth, true],
  ])("answers a wrong password under %o", async (settings, code, closeSession) => {
    const server = await open({ ...SASL, ...settings });
    expect(await server.logIn("ann", "planted guess")).toEqual({ code, token: null, closeSession });
    expect(server.mayRead("sasl", "ann")).toBe(false);
    expect(server.log.text()).toContain("wrong password for ann");
    expect(server.log.text()).not.toContain("planted");
  });

  it("starts without a JAAS file where SASL is required, says so, and admits nobody", async () => {
    const server = await open({ ...SASL, [JAAS]: undefined, sessionRequireClientSASLAuth: true });
    expect(server.log.text()).toMatch(/Every client will be refused.*no JAAS file is named/);
    await server.logIn("ann", "planted");
    await server.addAuth("digest", "ann:planted");
    expect(server.login.admitted).toBe(false);
  });

  it("gives a user their own entries, and those for any SASL user", async () => {
    const server = await open({
      ...SASL,
      letAnySaslUserDoX: "all",
      sessionRequireClientSASLAuth: true,
      "fips-mode": true,
    });
    expect([server.login.admitted, server.mayRead("sasl", "all")]).toEqual([false, false]);
    expect(await server.addAuth("sasl", "ann")).toBe(false);
    await server.logIn("ann", "planted");
    expect(server.login.admitted).toBe(true);
    expect(["ann", "all", "bob"].map((id) => server.mayRead("sasl", id))).toEqual([true, true, false]);
  });

  it("has superUser skip all checks, and the user named super match sasl entries", async () => {
    const root = await open({ ...SASL, superUser: "ann" });
    await root.logIn("ann", "planted");
    expect(root.mayRead("digest", "a:b")).toBe(true);
    const named = await open({ ...SASL, "SASLAuthenticationProvider.superPassword": "other" });
    expect((await named.logIn("super", "planted too")).code).toBe(Code.AuthFailed);
    await named.logIn("super", "other");
    expect([named.mayRead("sasl", "bob"), named.mayRead("digest", "a:b")]).toEqual([true, false]);
  });
});

describe("other schemes", () => {
  it.each([
    // printf super:test | openssl dgst -sha256 -binary | base64
    ["SHA-256", "super:wjySwxg860UATFtciuZ1lpzrCHrPeov6SPu/ZD56uig="],
    ["SHA3-256", "super:cRy/KPYuDpW/dtsepniTMpuiuupnWgdU9txltIfv3hA="],
    ["SHA-1", "super:D/InIHSb7yEEbrWz8b9l71RjZJU="],
  ])("hashes digest logins with %s", async (algorithm, id) => {
    const server = await open({ "DigestAuthenticationProvider.digestAlg": algorithm });
    await server.addAuth("digest", "super:test");
    expect(server.mayRead("digest", id)).toBe(true);
  });

  it("checks the ensemble's name, which is no identity", async () => {
    const server = await open({
      "authProvider.e": `${PROVIDERS}EnsembleAuthenticationProvider`,
      ensembleAuthName: "a, b",
    });
    expect(await Promise.all(["b", "", "c"].map((name) => server.addAuth("ensemble", name)))).toEqual([
      true,
      true,
      false,
    ]);
    expect(server.authority.resolve([{ perms: 1, scheme: "ensemble", id: "b" }], [])).toBeUndefined();
    expect(server.login.identities).toHaveLength(1);
    const answer = vi.fn();
    server.login.addAuth("ensemble", Buffer.from("c"), answer);
    expect(answer).toHaveBeenCalledWith(false, true);
  });
});

describe("a plug-in", () => {
  it("is loaded from a module, and may be asynchronous", async () => {
    const source = `export default new (class {
      scheme = "token"; #user = "ann";
      async authenticate(token) { return String(token) === "good" ? [this.#user] : undefined; }
      matches(id, aclId) { return aclId === "*" || id === this.#user && aclId === id; }
    })();`;
    const server = await open({
      "authProvider.1": file(source, "p.mjs"),
      "enforce.auth.enabled": true,
      "enforce.auth.schemes": "token",
    });
    expect([await server.addAuth("token", "bad"), server.login.admitted]).toEqual([false, false]);
    expect([await server.addAuth("token", "good"), server.login.admitted]).toEqual([true, true]);
    expect(["ann", "*", "bob"].map((id) => server.mayRead("token", id))).toEqual([true, true, false]);
  });

  const fail = () => {
    throw new Error("planted");
  };

  it.each([fail, async () => fail(), () => true, () => "ann", () => [7]])(
    "fails that login alone: %#",
    async (authenticate) => {
      const server = await open({}, [{ scheme: "p", authenticate }]);
      expect(await server.addAuth("p", "x")).toBe(false);
      expect(await server.addAuth("digest", "a:b")).toBe(true);
      expect(server.log.text()).toContain('authenticate of the "p" provider failed');
      expect(server.log.text()).not.toContain("planted");
    },
  );

  it("fails a login that it never answers", async () => {
    const server = await open({}, [{ scheme: "p", authenticate: () => new Promise(() => {}) }]);
    vi.useFakeTimers({ toFake: ["setTimeout"] });
    const answer = server.addAuth("p", "x");
    vi.advanceTimersByTime(8000);
    expect(await answer).toBe(false);
  });

  it.each([fail, async () => true, async () => fail(), () => "yes"])(
    "grants nothing by a broken check: %#",
    async (check) => {
      const server = await open({}, [
        { scheme: "p", authenticate: () => ["a"], matches: check, isSuper: check, isValid: check },
      ]);
      expect(await server.addAuth("p", "x")).toBe(true);
      expect(server.mayRead("p", "a")).toBe(false);
      expect(server.authority.resolve([{ perms: 1, scheme: "p", id: "a" }], [])).toBeUndefined();
    },
  );
});

describe("a server does not start open", () => {
  const kerberos = 'Server { com.sun.security.auth.module.Krb5LoginModule required keyTab="k" principal="zk/h@R"; };';

  it.each([
    [{ "authProvider.1": "com.acme.LdapProvider" }, /authProvider.1 names "com.acme.LdapProvider", a class/],
    [{ "authProvider.1": "absent.js" }, /Cannot load the provider .*absent.js/],
    [{ "authProvider.1": file("export const x = 1", "empty.mjs") }, /empty.mjs is not a provider/],
    [
      { "authProvider.1": file("export default { scheme: 'super', authenticate() {} }", "s.mjs") },
      /cannot have the scheme/,
    ],
    [{ sessionRequireClientSASLAuth: true }, /no authProvider.N has that scheme/],
    [{ ...SASL, [JAAS]: "absent.jaas" }, /Cannot read the JAAS file .*absent.jaas/],
    [{ ...SASL, "sasl.serverconfig": "Other" }, /no section named Other/],
    [{ ...SASL, [JAAS]: file(digestSection("Sever", 'user_a="b"')) }, /no section named Server. It has: Sever/],
    [{ ...SASL, [JAAS]: file("Server {};"), sessionRequireClientSASLAuth: true }, /has no user_<name>/],
    [{ ...SASL, [JAAS]: file(digestSection("Server", 'user_admin="$\u007bp}"')), p: "" }, /line 1: a value is empty/],
    [{ ...SASL, "security.auth_to_local": "RULE" }, /auth_to_local is wrong/],
    [{ "enforce.auth.enabled": true }, /needs enforce.auth.schemes/],
    [{ "enforce.auth.enabled": "yes" }, /must be true or false/],
    [{ "DigestAuthenticationProvider.digestAlg": "SHA-7" }, /names no hash/],
    [{ secureClientPort: 0 }, /needs ssl.keyStore.location/],
    [{ secureClientPort: 0, "ssl.keyStore.location": "k" }, /needs ssl.trustStore.location/],
    [{ secureClientPortAddress: "::1" }, /secureClientPort is not/],
    [{ "ssl.ocsp": true }, /ssl.ocsp asks for a check that Zabra cannot make/],
    [{ "ssl.quorum.context.supplier.class": "a.B" }, /names a Java class/],
    [{ "ssl.keyStore.type": "BCFKS" }, /must be PEM or PKCS12 or JKS/],
    [{ "quorum.auth.enableSasl": true, "quorum.auth.serverRequireSasl": true }, /needs quorum.auth.learnerRequireSasl/],
  ])("with %o", async (settings, message) => {
    await expect(open(settings)).rejects.toThrow(message);
  });

  it("with Kerberos but without its package", async () => {
    const requireNothing = () => {
      throw new Error("not installed");
    };
    vi.doMock("node:module", () => ({ createRequire: () => requireNothing }));
    await expect(open({ ...SASL, [JAAS]: file(kerberos) })).rejects.toThrow("npm install koffi");
  });
});
