import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { checkConfigs } from "../../src/cli/config-check.ts";
import { tempFolder } from "../support/temp-folder.ts";

const MEMBERS = "server.1=a.example:2888:3888\nserver.2=b.example:2888:3888\nserver.3=c.example:2888:3888\n";
const FILE = `dataDir=/nonexistent/zk\nclientPort=2181\n${MEMBERS}`;

afterEach(() => {
  vi.restoreAllMocks();
  process.exitCode = undefined;
});

/** Each text is the file of the server whose id is its place, counted from 1. */
async function check(texts: string[], { withIds = true, files = {} } = {}) {
  const folder = tempFolder({ ...Object.fromEntries(texts.map((text, index) => [`zk${index + 1}`, text])), ...files });
  const printed = vi.spyOn(console, "log").mockImplementation(() => {});
  const names = texts.map((_, index) => `${withIds ? `${index + 1}=` : ""}${join(folder, `zk${index + 1}`)}`);
  await checkConfigs(names, []);
  return printed.mock.calls.join("\n").replaceAll(`${folder}/`, "");
}

test("files that agree pass, each with a wildcard for itself", async () => {
  const output = await check(["a", "b", "c"].map((host) => FILE.replace(`${host}.example`, "0.0.0.0")));
  expect(output).toContain("zk2: server 2 of 3, with data in /nonexistent/zk");
  expect(output).toContain("Errors: 0. Warnings: 0.");
  expect(process.exitCode).toBeUndefined();
});

test.each([
  [`${FILE}server.4=d.example:1:2`, "error: The files disagree on the participants: zk1 has 1,2,3; zk2 has 1,2,3,4"],
  [`${FILE}group.1=1:2:3`, "error: The files disagree on groups and weights: zk1 has none"],
  [`${FILE}extendedTypesEnabled=true`, "error: The files disagree on extendedTypesEnabled"],
  [FILE.replace("c.example", "0.0.0.0"), "error: zk2: server.3 has a wildcard address"],
  [`${FILE}admin.serverPort=2888`, "error: Port 2888 is both the admin port in zk2 and the quorum port in zk2"],
  [
    `${FILE}java.security.auth.login.config=/jaas\nquorum.auth.enableSasl=true\nquorum.auth.learnerRequireSasl=true`,
    "error: zk2 cannot connect to zk1: the latter lacks quorum.auth.enableSasl",
  ],
  [`${FILE}tickTime=soon`, "error: zk2:6: tickTime must be a whole number"],
])("an error in the second file is found: %#", async (second, finding) => {
  expect(await check([FILE, second])).toContain(finding);
  expect(process.exitCode).toBe(1);
});

test("a difference that can be meant is a warning", async () => {
  const output = await check([FILE, FILE.replace("c.example:2888", "c.example:2889")]);
  expect(output).toContain("warning: The files disagree on the address of server 3");
  expect(process.exitCode).toBeUndefined();
});

test("servers on one machine may share no port, folder or id", async () => {
  const local = "dataDir=$DIR\nclientPort=2181\nserver.1=127.0.0.1:1:2\nserver.2=127.0.0.1:3:4\nserver.3=127.0.0.1:5:6";
  const output = await check([local, local], { withIds: false, files: { myid: "1" } });
  expect(output).toContain("error: zk1 and zk2 are both server 1");
  expect(output).toContain("error: Port 2181 is both");
  expect(output).toContain("run on one machine, and both use");
  expect(output).toContain("warning: Port 8080 is both the admin port in zk1 and the admin port in zk2");
});

test("a missing myid is an error on the server, and a warning elsewhere", async () => {
  expect(await check([FILE], { withIds: false })).toMatch(/warning: .* myid is unchecked.*Errors: 0/s);
  expect(await check([FILE.replace("/nonexistent/zk", "$DIR")], { withIds: false })).toContain(
    "error: myid is missing",
  );
});

test("a server that would refuse every client for want of a JAAS file is an error", async () => {
  const sasl = "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider";
  const text = `dataDir=${tempFolder({})}\nclientPort=2181\n${sasl}\nsessionRequireClientSASLAuth=true`;
  const output = await check([text], { withIds: false });
  expect(output).toMatch(/error: .*Every client will be refused/);
  expect(process.exitCode).toBe(1);
});

test("a setting that only java.env has is an error", async () => {
  const files = { "java.env": 'SERVER_JVMFLAGS="-Dzookeeper.sessionRequireClientSASLAuth=true"' };
  expect(await check([FILE], { files })).toContain(
    "error: java.env: -Dzookeeper.sessionRequireClientSASLAuth is not in",
  );
  expect(process.exitCode).toBe(1);
});
