/** Each client logs in and says who it then is: `scheme:id` without the address, or "refused". */
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { connect } from "../../../src/client/index.ts";
import { javaProgram } from "../../support/java.ts";
import { zookeeperClasspath } from "../../support/maven.ts";
import { type Settings, settingLines, ZABRA_MAIN } from "../../support/server-process.ts";

export const REFUSED = "refused";

const here = (name: string) => fileURLToPath(new URL(name, import.meta.url));

async function lines(program: string, args: string[], env = {}, input = ""): Promise<string[]> {
  const options = { env: { ...process.env, PYTHONUTF8: "1", ...env }, timeout: 90_000 };
  const running = promisify(execFile)(program, args, options);
  running.child.stdin.on("error", () => {}).end(input);
  return (await running).stdout.split("\n").slice(0, -1);
}

/** All logins share one JVM. `properties` are its `-D` flags. */
export function javaLogins(hosts: string, logins: Settings[], properties: Settings = {}): Promise<string[]> {
  const encodings = { "file.encoding": "UTF-8", "sun.stdout.encoding": "UTF-8" };
  const [java, ...args] = javaProgram(here("WhoAmI.java"), zookeeperClasspath(), { ...encodings, ...properties });
  const cases = logins.map((login) =>
    [hosts, ...settingLines({ "zookeeper.sasl.client": false, ...login })].join("\n"),
  );
  return lines(java, [...args, ...cases]);
}

export const javaSasl = (section: string): Settings => ({
  "zookeeper.sasl.client": true,
  "zookeeper.sasl.clientconfig": section,
});

export function kazooLogins(hosts: string, logins: object[], env = {}): Promise<string[]> {
  const cases = logins.map((login) => JSON.stringify({ hosts, ...login }));
  return lines("/usr/bin/python3", [here("who_am_i.py"), ...cases], env);
}

/** It rejects where the others say "refused". */
export async function zabraLogin(hosts: string, options = {}): Promise<string> {
  await using zk = await connect(hosts, { connectTimeout: 15_000, ...options });
  await zk.exists("/");
  const logins = (await zk.whoAmI()).filter(({ scheme }) => scheme !== "ip");
  return logins
    .map(({ scheme, id }) => `${scheme}:${id}`)
    .sort()
    .join(" ");
}

export async function commandLogin(hosts: string, flags: string[], env = {}): Promise<string> {
  const logins = await lines(process.execPath, [ZABRA_MAIN, "--server", hosts, ...flags, "shell"], env, "whoami\n");
  return logins.flatMap((line) => (line.startsWith("ip:") ? [] : line.replace(": ", ":"))).join(" ");
}
