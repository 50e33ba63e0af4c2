/** A plan is kept in a file, as JSON lines: a head, one line for each round, and an end. It holds values and ACLs. */
import { createReadStream, createWriteStream } from "node:fs";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream/promises";
import { InvalidArgumentError } from "commander";
import type { Round } from "./steps.ts";

const VERSION = 1;

export interface PlanHead {
  /** It names the progress node and the undo's own login. */
  readonly id: string;
  readonly password: string;
  readonly path: string;
  /** The point that it goes back to, in hex. */
  readonly zxid: string;
  /** The point at which it was made, if there is a log in which to go back to that. */
  readonly madeAt?: string;
}

export interface Plan extends PlanHead {
  readonly file: string;
  readonly rounds: number;
  readonly hasGuards: boolean;
}

/** The file must be new. Only its owner may read it. */
export async function writePlan(file: string, head: PlanHead, rounds: AsyncIterable<Round>): Promise<void> {
  async function* lines(): AsyncGenerator<string> {
    yield `${JSON.stringify({ zabraUndo: VERSION, ...head })}\n`;
    for await (const round of rounds) yield `${JSON.stringify(round)}\n`;
    yield `${JSON.stringify({ end: true })}\n`;
  }
  await pipeline(lines, createWriteStream(file, { flags: "wx", mode: 0o600, flush: true }));
}

async function* recordsIn(
  file: string,
): AsyncGenerator<Partial<Round & PlanHead> & { zabraUndo?: number; end?: true }> {
  const input = createReadStream(file);
  try {
    for await (const line of createInterface({ input, crlfDelay: Infinity })) yield Object(JSON.parse(line));
  } catch (error) {
    throw error instanceof SyntaxError ? notAPlan(file) : error;
  } finally {
    input.destroy();
  }
}

function notAPlan(file: string): Error {
  return new InvalidArgumentError(`${file} is not a whole plan of \`zabra undo\`. Nothing was changed.`);
}

/** Reads it through, so that one that is cut short is refused before any write. */
export async function openPlan(file: string): Promise<Plan> {
  let head: PlanHead | undefined;
  let rounds = 0;
  let hasGuards = false;
  for await (const record of recordsIn(file)) {
    if (record.zabraUndo === VERSION) head = record as PlanHead;
    else if (head && record.end) return { ...head, file, rounds, hasGuards };
    else if (!head || !record.steps) break;
    else rounds++;
    hasGuards ||= record.steps?.some(({ op }) => op === "release") ?? false;
  }
  throw notAPlan(file);
}

export async function* roundsOf({ file }: Plan): AsyncGenerator<Round> {
  for await (const record of recordsIn(file)) if (record.steps) yield record as Round;
}
