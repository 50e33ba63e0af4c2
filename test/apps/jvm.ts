import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFailed } from "vitest";
import { HOST } from "../support/ports.ts";
import { Program } from "../support/program.ts";
import { type Settings, SMALL_JVM, settingLines } from "../support/server-process.ts";
import { tempFolder } from "../support/temp-folder.ts";

const FAILED_LOGS = fileURLToPath(new URL("../../node_modules/.cache/zabra-apps", import.meta.url));

/** Enough for a slow machine to start a JVM, or for an application to sit out its own timeouts. */
export const PATIENCE = 180_000;

export interface JvmOptions {
  classPath: string;
  /** A class, or a source file in this folder, and then its arguments. */
  main: (string | number)[];
  properties?: Settings;
  flags?: string[];
  java?: string;
}

/** A Java program that can resolve no name but this machine's, to loopback. Its output is kept if the test fails. */
export class Jvm extends Program {
  constructor(
    readonly name: string,
    { classPath, main: [main, ...args], properties, flags = [], java = "java" }: JvmOptions,
  ) {
    const folder = tempFolder({
      hosts: `${HOST} localhost ${hostname()}\n`,
      "log4j.properties": `log4j.rootLogger=INFO,out
        log4j.appender.out=org.apache.log4j.ConsoleAppender
        log4j.appender.out.layout=org.apache.log4j.PatternLayout
        log4j.appender.out.layout.ConversionPattern=%d %p %c{1} %m%n`,
      "log4j2.xml": `<Configuration>
        <Appenders><Console name="out"><PatternLayout pattern="%d %p %c{1} %m%n"/></Console></Appenders>
        <Loggers><Root level="info"><AppenderRef ref="out"/></Root></Loggers>
      </Configuration>`,
    });
    const defines = settingLines({
      "jdk.net.hosts.file": join(folder, "hosts"),
      "java.net.preferIPv4Stack": true,
      "java.io.tmpdir": folder,
      ...properties,
    }).map((line) => `-D${line}`);
    const entry = String(main).endsWith(".java") ? fileURLToPath(new URL(main, import.meta.url)) : main;
    super([java, ...SMALL_JVM, ...flags, ...defines, "-cp", `${folder}:${classPath}`, entry, ...args].map(String));
    onTestFailed(() => {
      mkdirSync(FAILED_LOGS, { recursive: true });
      writeFileSync(join(FAILED_LOGS, `${name}.log`), this.output);
      console.error(`${name}, in full in ${FAILED_LOGS}:\n${this.output.slice(-1500)}`);
    });
  }

  override waitFor(pattern: RegExp, timeout = PATIENCE): Promise<RegExpExecArray> {
    return super.waitFor(pattern, timeout);
  }

  /** Gives a command to one of this folder's programs, which answer with a line that begins with `=>`. */
  async call(...words: (string | number)[]): Promise<string> {
    return (await this.ask(words.join(" "), /^=> (.*)\n/m))[1];
  }
}

/** The `java` on the `PATH` if it is new enough, or else that of a variable such as `JAVA_HOME` or `JAVA_HOME_21_X64`. */
export function javaOfAtLeast(major: number): string {
  const homes = Object.entries(process.env).filter(([name]) => /^JAVA\w*_HOME/.test(name));
  const found = ["java", ...homes.map(([, home]) => `${home}/bin/java`)].find((java) => {
    const { stdout } = spawnSync(java, ["--version"], { encoding: "utf8" });
    return Number(/\d+/.exec(stdout ?? "")) >= major;
  });
  if (!found) throw new Error(`This test needs a JDK of version ${major} or later. Name one in JAVA_HOME_${major}.`);
  return found;
}

/** Starts one program for each name, and ends them together. */
export async function startAll<T extends AsyncDisposable>(names: string[], start: (name: string) => T | Promise<T>) {
  const all: T[] = [];
  for (const name of names) all.push(await start(name));
  return Object.assign(all, {
    async [Symbol.asyncDispose]() {
      await Promise.all(all.map((each) => each[Symbol.asyncDispose]()));
    },
  });
}

/** The text that a program gives for the numbers from 0 up to `count`. */
export const numbersBelow = (count: number): string => Array.from({ length: count }, (_, n) => n).join(",");
