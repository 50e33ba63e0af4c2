/** `-D` options in places that ZooKeeper's start scripts or Java read, and Zabra does not. */
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { ConfigError, defineEntry, type Entry, isForServer, readText } from "./entries.ts";
import type { Settings } from "./settings.ts";

/** The last is that of Debian's package. */
const SCRIPTS = ["zookeeper-env.sh", "java.env", "environment"];
const VARIABLES = ["JAVA_OPTS", "KAFKA_OPTS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"];
/** A comment, or one of the shell's words with its quotes. */
const SHELL_TOKEN = /#.*|(?:"(?:\\[\s\S]|[^"\\])*"|'[^']*'|\\[\s\S]|[^\s"'\\;])+/g;

/**
 * Warns of each option that is not in effect, and returns the warnings about settings that Zabra has and that are
 * set nowhere else. Call it once all keys have been read. No message quotes a value, which may be a password.
 */
export function judgeJavaOptions(settings: Settings, file: string | undefined, env: NodeJS.ProcessEnv): string[] {
  const sources = new Map(VARIABLES.map((variable) => [variable, env[variable] ?? ""]));
  for (const script of file === undefined ? [] : SCRIPTS.map((name) => join(dirname(file), name))) {
    try {
      if (existsSync(script)) sources.set(script, serverWordsOf(readText(script)));
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      settings.warnings.push(`${error.message.replace(/\.$/, "")}. Any -D options in it are unchecked.`);
    }
  }
  const known = new Set(settings.knownKeys().map((key) => key.toLowerCase()));
  const lost = new Set<string>();
  for (const [origin, text] of sources) {
    const options = optionsIn(text, origin);
    const inEffect = new Set(options.filter((option) => isInEffect(settings, option)).map(({ key }) => key));
    const idle: string[] = [];
    for (const key of new Set(options.map(({ key }) => key).filter((key) => !inEffect.has(key)))) {
      const name = settingOf(key);
      const actual = settings.entry(name);
      const start = `${origin}: -D${key} is not in effect`;
      if (!isForServer(key) || !(known.has(name.toLowerCase()) || isOfFamily(name))) idle.push(`-D${key}`);
      else if (actual) settings.warnings.push(`${start}, because ${actual.origin} sets another value`);
      else lost.add(`${start}. Zabra takes options only from zoo.cfg, its command line, JVMFLAGS and SERVER_JVMFLAGS.`);
    }
    if (idle.length > 0) settings.warnings.push(`${origin}: these have no effect on Zabra: ${idle.join(", ")}`);
  }
  settings.warnings.push(...lost);
  return [...lost];
}

const settingOf = (key: string): string => key.replace(/^zookeeper\./, "");
const isOfFamily = (name: string): boolean => /^(authProvider|superUser)\./.test(name);

/** Only a shell could work out a value with `$` in it, so any value of that key will do. */
function isInEffect(settings: Settings, { key, value }: Entry): boolean {
  const actual = settings.entry(settingOf(key));
  return actual !== undefined && (actual.value === value || /[$`]/.test(value));
}

/** The script is never run. Its comments go, and so do the options for zkCli.sh. */
function serverWordsOf(script: string): string {
  const tokens = script.replace(/\r\n?/g, "\n").match(SHELL_TOKEN) ?? [];
  return tokens.filter((token) => !/^(#|CLIENT_JVMFLAGS\+?=)/.test(token)).join(" ");
}

function optionsIn(text: string, origin: string): Entry[] {
  const words = text.replace(/\\\n|\\?["']/g, "").split(/\s+/);
  return words.flatMap((word) => {
    const define = /^(?:[^-]*[=(]|.*\$\{\w+:?-)?-D([\w.-]+(?:=.*)?)/.exec(word)?.[1];
    return define === undefined ? [] : defineEntry(define, origin);
  });
}
