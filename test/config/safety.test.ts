import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadConfig } from "../../src/config/config.ts";
import { tempFolder } from "../support/temp-folder.ts";

function load(lines = "", { files = {}, ...sources } = {}) {
  const folder = tempFolder({ "zoo.cfg": `${lines}\ndataDir=/srv/zk\nclientPort=2181\n`, ...files });
  return loadConfig({ file: join(folder, "zoo.cfg"), ...sources });
}
const effectOf = (config) => ({ ...config, file: "", warnings: [], lostOptions: [] });
const expectNoEffect = (config) => {
  expect(effectOf(config)).toEqual(effectOf(load()));
  expect(config.warnings).toEqual([expect.stringContaining("has no effect")]);
};

describe("switches that give up safety", () => {
  test.each([
    "forceSync=no",
    "skipACL=yes",
    "allowSaslFailedClients=true",
    "kerberos.removeHostFromPrincipal=true",
    "kerberos.removeRealmFromPrincipal=true",
    "snapshot.trust.empty=true",
    "readonlymode.enabled=true",
    "ssl.hostnameVerification=false",
    "ssl.quorum.clientHostnameVerification=false",
    "ssl.allowReverseDnsLookup=true",
    "ssl.clientAuth=none",
    "ssl.quorum.clientAuth=want",
    "zabra.admin.openSnapshots=true",
  ])("%s gets a warning, and its near misses do nothing", (line) => {
    const [key, value] = line.split("=");
    expect(effectOf(load(line))).not.toEqual(effectOf(load()));
    expect(load(line).warnings).toEqual([expect.stringContaining(`${key} is ${value}: `)]);
    for (const slip of [`${key.toUpperCase()}=${value}`, `${line} # why`, `${line}\u00a0`, `\ufeff${line}`]) {
      expectNoEffect(load(slip));
    }
    expectNoEffect(load("", { defines: [`ZooKeeper.${line}`] }));
  });

  test.each([
    "skipAcl=yes",
    "kerberos.removeHostFromPrincipal=True",
    "portUnification=true",
    "quorumListenOnAllIPs=true",
    "superuser=bob",
    "superuser.2=bob",
    "letAnySASLUserDoX=all",
    "X509AuthenticationProvider.superuser=CN=bob",
    "4LW.commands.whitelist=*",
  ])("-Dzookeeper.%s is as dead as in ZooKeeper", (define) => {
    expectNoEffect(load("", { env: { JVMFLAGS: `-Dzookeeper.${define}` } }));
  });

  test("what ZooKeeper forgives is forgiven", () => {
    expect(load("allowSaslFailedClients = TRUE \t").security.sasl.allowFailed).toBe(true);
  });

  test("a whitelist in an option may have blanks around it, but no hidden space", () => {
    const withList = (list: string) => load("", { defines: [`zookeeper.4lw.commands.whitelist=${list}`] });
    expect([...withList(" ruok, stat,  ").admin.words]).toEqual(["ruok", "srvr", "stat"]);
    expectNoEffect(withList("stat\u00a0"));
  });

  test("a misspelt protection counts, but does not overrule the right spelling", () => {
    const required = (lines: string) => load(lines).security.requiredSchemes;
    expect(required("sessionRequireClientSaslAuth=True # why")).toEqual(["sasl"]);
    expect(required("sessionRequireClientSASLAuth=true\nsessionRequireClientSaslAuth=false")).toEqual(["sasl"]);
  });

  test.each([
    ["ruok stat", ["srvr"]],
    ["ruok, a#b, stat", ["ruok", "srvr", "stat"]],
    ["RUOK,mntr", ["mntr", "srvr"]],
    ["ruok, * # all", ["ruok", "srvr"]],
  ])("the whitelist %j allows %j", (list, words) => {
    const { admin, warnings } = load(`4lw.commands.whitelist=${list}`);
    expect([...admin.words]).toEqual(words);
    expect(warnings).toEqual([expect.stringContaining("allows nothing")]);
  });
});

describe("options for Java", () => {
  const LOGIN = "-Dzookeeper.sessionRequireClientSASLAuth=true";

  test.each([
    `export SERVER_JVMFLAGS="-Xmx1g ${LOGIN}"`,
    `\ufeff# It's on.\r\nJVMFLAGS="$JVMFLAGS \\\r\n  ${LOGIN}"\r\n`,
    `JVMFLAGS=${LOGIN}; export JVMFLAGS # -Dzookeeper.skipACL=yes`,
    `CLIENT_JVMFLAGS="-Xmx1g\n -Djute.maxbuffer=5"\nJVMFLAGS+='${LOGIN}'`,
  ])("the option in %j is named until it is in effect", (script) => {
    for (const name of ["java.env", "zookeeper-env.sh"]) {
      const files = { [name]: script };
      expect(load("", { files }).warnings).toEqual([expect.stringContaining(`${name}: ${LOGIN.split("=")[0]} is not`)]);
      expect(load("", { files, env: { JVMFLAGS: LOGIN } }).warnings).toEqual([]);
      expect(load("sessionRequireClientSASLAuth=true", { files }).warnings).toEqual([]);
      expect(load("sessionRequireClientSASLAuth=false", { files }).warnings.join()).toContain("sets another value");
    }
  });

  test.each(["JAVA_OPTS", "KAFKA_OPTS", "JAVA_TOOL_OPTIONS"])("those in %s are named, without values", (variable) => {
    const options = "-Dzookeeper.ssl.keyStore.password=hunter2 -Dfile.encoding=UTF-8 -Dzookeeper.log.dir=/x";
    const { warnings, lostOptions } = load("", { env: { [variable]: options } });
    expect(lostOptions).toEqual([expect.stringContaining(`${variable}: -Dzookeeper.ssl.keyStore.password is not`)]);
    expect(warnings).toContain(`${variable}: these have no effect on Zabra: -Dfile.encoding, -Dzookeeper.log.dir`);
    expect(warnings.join()).not.toContain("hunter2");
  });

  test("a script that cannot be read stops nothing", () => {
    const files = { "java.env": Buffer.from(LOGIN, "utf16le") };
    expect(load("", { files }).warnings).toEqual([expect.stringContaining("are unchecked")]);
  });

  test("preferIPv4Stack is taken from JVMFLAGS", () => {
    expect(load("", { env: { JVMFLAGS: "-Djava.net.preferIPv4Stack=true" } }).ipv4Only).toBe(true);
    expect(load("", { env: { JVMFLAGS: "-Djava.net.preferIPv4Stack" } }).ipv4Only).toBe(false);
  });
});
