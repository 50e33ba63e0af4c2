import { parseArgs } from "node:util";
import type { Client } from "../../client/index.ts";
import type { WatchListener } from "../../client/watches.ts";

/** A command as it was typed. A flag without a value has the empty string. */
export interface Call {
  readonly zk: Client;
  readonly args: readonly string[];
  readonly flags: Readonly<Record<string, string | undefined>>;
  readonly onEvent: WatchListener;
}

export interface Command {
  /** Such as `[-s] [-v version] path [data]`. It is both the help and the grammar. */
  readonly usage: string;
  run(call: Call): Promise<unknown>;
}

const FLAG = /\[-(\w+)( [^\]]+)?\]/g;

export function parseCall(name: string, { usage }: Command, words: readonly string[]): Pick<Call, "args" | "flags"> {
  const takesValue = new Map([...usage.matchAll(FLAG)].map(([, flag, value]) => [flag, value !== undefined]));
  const options = Object.fromEntries(
    [...takesValue].map(([flag, hasValue]) => [flag, { type: hasValue ? "string" : "boolean" } as const]),
  );
  // Java's long flags have one dash. Strict parsing would refuse `-v -1`.
  const args = words.map((word) => (/^-\w\w/.test(word) && takesValue.has(word.slice(1)) ? `-${word}` : word));
  const { values, positionals } = parseArgs({ args, options, strict: false });
  const flags: Record<string, string> = {};
  for (const [flag, value] of Object.entries(values)) {
    if (!takesValue.has(flag)) throw new Error(`Unrecognized option: -${flag}`);
    if (takesValue.get(flag) && value === true) throw new Error(`Missing argument for option: ${flag}`);
    flags[flag] = value === true ? "" : String(value);
  }
  const required = usage.replace(/\[.*?\]/g, "").match(/\S+/g) ?? [];
  if (positionals.length < required.length) throw new Error(`${name} ${usage}`);
  return { args: positionals, flags };
}

export function numberOf(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (/^[-+]?\d{1,15}$/.test(text)) return Number(text);
  throw new Error(`"${text}" is not a whole number`);
}
