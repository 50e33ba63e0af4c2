// biome-ignore-all lint/suspicious/noTemplateCurlyInString: JAAS writes its properties that way.
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect, it } from "vitest";
import { JaasFile } from "../../../src/auth/jaas.ts";
import { digestSection, file } from "../../security/support.ts";
import { SMALL_JVM } from "../../support/server-process.ts";

const PROPERTIES = { p: "value", empty: "" };
const server = (options) => digestSection("Server", options);

const FILES = [
  ...[
    "user_a=x//old\n",
    "user_a=x/old\n",
    "user_a=x/*old*/",
    "user_a=x /* a\n * b **/ user_b=y",
    "/ a comment\n user_a=x",
    "user_a=$x_*-1.é",
    'user_a="not closed\n',
    'user_a="a\\tb\\101\\400\\q\\\\"',
    'user_a="two\\\nlines"',
    'user_a="x"user_b="y"',
    '"user_a"\x01=first user_a=last',
    'user_a=""',
    'user_a=x realm="ignored" storeKey=true user_=y',
    'user_a="${p}"',
    'user_a="${empty}"',
    'user_a="${empty}${empty}"',
    'user_a="x${empty}"',
    'user_a="${unset}"',
    'user_a="${}"',
    'user_a="${a{p}"',
    'user_a="${{p}} ${p}"',
    'user_a="${{p} ${p}"',
    'user_a="${p} ${p"',
    'user_a="$${p}}"',
    'user_a="${user.name}"',
    'user_a="${user.dir}${/}${file.separator}${path.separator}${line.separator}"',
  ].map(server),
  `Client {};\n${server("user_a=x")}`,
  `Server {};\n${server("user_a=x")}`,
  `${server("user_a=x")}/* never closed`,
  Buffer.from(`// Größe\n${server("user_a=x")}`, "latin1"),
];

it("finds the password in a JAAS file that Java finds", () => {
  const paths = FILES.map((content) => file(content));
  const flags = Object.entries(PROPERTIES).map(([name, value]) => `-D${name}=${value}`);
  const program = fileURLToPath(new URL("ReadJaas.java", import.meta.url));
  const java = execFileSync("java", [...SMALL_JVM, ...flags, program, ...paths], { encoding: "utf8" }).split("\n");
  const passwordIn = (path) => {
    try {
      return new JaasFile(path, (name) => PROPERTIES[name]).section("Server").users.get("a");
    } catch {
      return "refused";
    }
  };
  const decoded = java.map((line) => (line === "refused" ? line : Buffer.from(line, "base64").toString()));
  expect(paths.map((path, index) => [String(FILES[index]), passwordIn(path)])).toEqual(
    FILES.map((content, index) => [String(content), decoded[index]]),
  );
});
