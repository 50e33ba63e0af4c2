import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { mavenClasspath } from "../support/maven.ts";
import { SMALL_JVM } from "../support/server-process.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { javaOfAtLeast } from "./jvm.ts";

const LOGGING = "org.apache.logging.log4j:log4j-slf4j2-impl:2.25.3";

/** Finding one can hold this process up for minutes, so do it before any session is open. */
export interface SolrRelease {
  classPath: string;
  java?: string;
  /** What its solr.xml needs. */
  settings?: string;
}

export const solr9 = (): SolrRelease => ({
  classPath: mavenClasspath("org.apache.solr:solr-test-framework:9.10.1", LOGGING),
  settings: '<str name="hostContext">solr</str>',
});

/** Not every mirror has these three of Solr 10's jars, and the tests use none of their features. */
const LEFT_OUT = ["solr-solrj-streaming", "lucene-classification", "lucene-analysis-nori"];

export function solr10(): SolrRelease {
  const framework = "org.apache.solr:solr-test-framework:10.0.0";
  // The core's POM gives no version for Jackson, so Maven skips all that the core depends on. They are named one by one.
  const core = mavenClasspath(framework)
    .split(":")
    .find((jar) => jar.includes("solr-core-"));
  const pom = readFileSync(core.replace(/jar$/, "pom"), "utf8");
  const dependency = /<dependency>\s*<groupId>(.*)<.*\s*<artifactId>(.*)<.*\s*(?:<version>(.*)<)?/g;
  const needed = [...pom.slice(pom.lastIndexOf("<dependencies>")).matchAll(dependency)]
    .filter(([, , name]) => !LEFT_OUT.includes(name))
    .map(
      ([, group, name, version]) => `${group}:${name}:${version ?? (name.endsWith("annotations") ? "2.20" : "2.20.0")}`,
    );
  const jars = mavenClasspath(framework, ...needed, "org.apache.solr:solr-solrj-streaming:9.10.1");

  const [java, classes] = [javaOfAtLeast(21), tempFolder()];
  const standIn = fileURLToPath(new URL("SolrClientCache.java", import.meta.url));
  execFileSync(`${java}c`, [
    ...SMALL_JVM.map((flag) => `-J${flag}`),
    "-proc:none",
    "-cp",
    jars,
    "-d",
    classes,
    standIn,
  ]);
  return { java, classPath: `${classes}:${jars}` };
}
