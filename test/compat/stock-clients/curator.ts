import { javaProgram } from "../../support/java.ts";
import { mavenClasspath } from "../../support/maven.ts";

const CURATOR = [
  "org.apache.curator:curator-recipes:5.9.0",
  "org.apache.zookeeper:zookeeper:3.9.6",
  "org.slf4j:slf4j-api:2.0.13",
  "org.slf4j:slf4j-simple:2.0.13",
];

/** The command that runs a Java source file with Curator. */
export function curatorProgram(source: string): string[] {
  return javaProgram(source, mavenClasspath(...CURATOR));
}
