/** Where settings come from: properties files, `-D` options and the JVM's environment variables. */
import { readFileSync } from "node:fs";
import { Pair, parseLines } from "dot-properties";

export class ConfigError extends Error {
  override name = "ConfigError";
}

export interface Entry {
  readonly key: string;
  readonly value: string;
  /** For messages: a file and line, or the kind of option. */
  readonly origin: string;
  /** The value as it stands in a file, with its escapes. */
  readonly written?: string;
  /** It was given as `-Dzookeeper.key`. */
  readonly prefixed?: boolean;
  /** Something was tidied away that ZooKeeper takes for a part of the key or the value, such as a non-breaking space. */
  readonly tidied?: boolean;
}

export function readText(file: string): string {
  return readWithMark(file).replace(/^\ufeff/, "");
}

/** Any byte-order mark stays. */
function readWithMark(file: string): string {
  let text: string;
  try {
    text = readFileSync(file, "utf8");
  } catch (cause) {
    throw new ConfigError(`Cannot read ${file}: ${(cause as Error).message}`, { cause });
  }
  if (text.includes("\0")) throw new ConfigError(`${file} holds zero bytes, as UTF-16 does. Save it as UTF-8.`);
  return text;
}

export function pairsOf(text: string): Required<Pair>[] {
  return parseLines(text, true).filter((node): node is Required<Pair> => node instanceof Pair);
}

/** Java's trim, which leaves a non-breaking space. */
const withoutBlanks = (text: string): string => text.replace(/^[\t-\r ]+|[\t-\r ]+$/g, "");

export function fileEntries(file: string): Entry[] {
  const marked = readWithMark(file);
  const text = marked.replace(/^\ufeff/, "").replace(/\r\n?/g, "\n");
  let line = 1;
  let counted = 0;
  return pairsOf(text).flatMap(({ key, value, range: [start, , valueStart, end] }) => {
    for (; counted < start; counted++) if (text[counted] === "\n") line++;
    const written = text.slice(valueStart, end).trim();
    // A line of pasted non-breaking spaces is blank to the eye.
    if (key.trim() === "") return [];
    const hasHiddenSpace = [key, value].some((part) => /^\s|\s$/.test(withoutBlanks(part)));
    const tidied = hasHiddenSpace || (line === 1 && marked.startsWith("\ufeff"));
    return { key: key.trim(), value: value.trim(), origin: `${file}:${line}`, written, tidied };
  });
}

/** `key=value`, as it follows `-D`. */
export function defineEntry(define: string, origin = "-D"): Entry {
  const [key, ...rest] = define.split("=");
  const value = rest.join("=");
  // ZooKeeper takes an option's value as it stands, but trims the words of this one.
  const seen = key.endsWith("4lw.commands.whitelist") ? withoutBlanks(value) : value;
  return { key: key.trim(), value: value.trim(), origin, tidied: key !== key.trim() || seen !== value.trim() };
}

/** Whether Zabra takes a Java property of this name from the JVM's variables. */
export function isForServer(key: string): boolean {
  return /^((zookeeper|zabra|jute|znode|readonlymode|java\.security\.(auth|krb5))\.|(java\.net\.preferIPv4Stack|jdk\.security\.allowNonCaAnchor)$)/.test(
    key,
  );
}

/** The `-D` options that are meant for ZooKeeper, in the order in which zkServer.sh hands them to Java. */
export function environmentEntries(env: NodeJS.ProcessEnv): Entry[] {
  return ["SERVER_JVMFLAGS", "JVMFLAGS"].flatMap((variable) =>
    (env[variable] ?? "")
      .split(/\s+/)
      .filter((flag) => flag.startsWith("-D") && isForServer(flag.slice(2).split("=")[0]))
      .map((flag) => defineEntry(flag.slice(2), variable)),
  );
}
