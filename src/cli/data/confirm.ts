import { createInterface } from "node:readline";
import type { Writable } from "node:stream";

/** Throws unless the next line of standard input is "yes". */
export async function requireYes(question: string, output: Writable): Promise<void> {
  const lines = createInterface({ input: process.stdin, terminal: false });
  output.write(question);
  const { value = "" } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (!process.stdin.isTTY) output.write("\n");
  if (value.trim().toLowerCase() !== "yes") throw new Error("Nothing was changed. Type yes, or add --yes.");
}
