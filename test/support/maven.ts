/** Fetches real peers from Maven Central. */
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const CACHE = fileURLToPath(new URL("../../node_modules/.cache/zabra-maven", import.meta.url));
const BUILD_CLASSPATH = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath";

/** The class path of these artifacts, each `group:name:version[:classifier]`, and of all that they depend on. */
export function mavenClasspath(...artifacts: string[]): string {
  const folder = join(CACHE, createHash("sha256").update(artifacts.join()).digest("hex").slice(0, 16));
  const result = join(folder, "classpath");
  if (!existsSync(result)) {
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, "pom.xml"), pomOf(artifacts));
    const draft = `${result}.${process.pid}`;
    try {
      execFileSync("mvn", ["-q", "-B", BUILD_CLASSPATH, `-Dmdep.outputFile=${draft}`], { cwd: folder });
    } catch (cause) {
      throw new Error(`Maven could not fetch ${artifacts.join(", ")}.\n${cause.stdout ?? ""}`, { cause });
    }
    renameSync(draft, result);
  }
  return readFileSync(result, "utf8").trim();
}

function pomOf(artifacts: string[]): string {
  const dependencies = artifacts.map((artifact) => {
    const [group, name, version, classifier = ""] = artifact.split(":");
    const identity = `<groupId>${group}</groupId><artifactId>${name}</artifactId><version>${version}</version>`;
    return `<dependency>${identity}<classifier>${classifier}</classifier></dependency>`;
  });
  return `<project>
    <modelVersion>4.0.0</modelVersion><groupId>zabra</groupId><artifactId>peers</artifactId><version>1</version>
    <dependencies>${dependencies.join("")}</dependencies>
  </project>`;
}

/** ZooKeeper's jar, with the libraries that its server and shell need but its POM marks as provided. */
export const zookeeperClasspath = (version = "3.9.6"): string =>
  mavenClasspath(
    `org.apache.zookeeper:zookeeper:${version}`,
    "io.dropwizard.metrics:metrics-core:4.1.12.1",
    "org.xerial.snappy:snappy-java:1.1.10.5",
    "org.slf4j:slf4j-simple:2.0.13",
    "commons-cli:commons-cli:1.5.0",
    "org.eclipse.jetty:jetty-servlet:9.4.57.v20241219",
    "com.fasterxml.jackson.core:jackson-databind:2.15.2",
  );
