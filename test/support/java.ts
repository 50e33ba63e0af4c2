/** Compiles the tests' Java programs, each once. */
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { cachedFolder } from "./cache.ts";
import { zookeeperClasspath } from "./maven.ts";
import { type Settings, SMALL_JVM, settingLines } from "./server-process.ts";

/** `classPath`, with the classes of these source files in front of it. */
export function withCompiled(sources: string[], classPath: string): string {
  const key = [classPath, ...sources.map((source) => readFileSync(source, "utf8"))];
  const classes = cachedFolder("java", key, (folder) => {
    const flags = [...SMALL_JVM.map((flag) => `-J${flag}`), "-proc:none", "-encoding", "UTF-8"];
    execFileSync("javac", [...flags, "-cp", classPath, "-d", folder, ...sources], { stdio: "pipe" });
  });
  return `${classes}:${classPath}`;
}

/** The command that runs a source file, with its libraries' logs off. `properties` become `-D` flags. */
export function javaProgram(source: string, classPath = zookeeperClasspath(), properties: Settings = {}): string[] {
  const lines = settingLines({ "org.slf4j.simpleLogger.defaultLogLevel": "off", ...properties });
  const flags = [...SMALL_JVM, ...lines.map((line) => `-D${line}`)];
  return ["java", ...flags, "-cp", withCompiled([source], classPath), basename(source, ".java")];
}
