import { debianJars, SMALL_JVM } from "../../support/server-process.ts";

const JARS = debianJars("curator-recipes", "curator-framework", "curator-client", "guava", "zookeeper", "slf4j-nop");

/** The command that runs a Java source file with Curator. */
export function curatorProgram(source: string): string[] {
  return ["java", ...SMALL_JVM, "-cp", JARS, source];
}
