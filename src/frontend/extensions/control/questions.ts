/** Checks the fields of an operator's request, which come as JSON from a client. */
import type { Order } from "../../../contracts/orders.ts";
import { type LiveSettings, LOG_LEVELS } from "../../../protocol/control.ts";

const MAX_REQUEST_BYTES = 64 * 1024;

export class BadQuestion extends Error {}

export class Fields {
  private readonly fields: Record<string, unknown>;

  constructor(json: Buffer | null) {
    if (!json || json.length > MAX_REQUEST_BYTES) throw new BadQuestion("The request is empty or too long.");
    try {
      this.fields = { ...JSON.parse(json.toString()) };
    } catch {
      throw new BadQuestion("The request is not JSON.");
    }
  }

  has(name: string): boolean {
    return this.fields[name] !== undefined;
  }

  flag(name: string): boolean {
    return this.checked(name, "true or false", (value) => typeof value === "boolean");
  }

  text(name: string): string {
    return this.checked(name, "text", (value) => typeof value === "string");
  }

  texts(name: string, most: number): string[] {
    const isValid = (value: unknown): boolean =>
      Array.isArray(value) && value.length <= most && value.every((item) => typeof item === "string");
    return this.checked(name, `a list of at most ${most} texts`, isValid);
  }

  whole(name: string, least: number, most = 2 ** 31 - 1): number {
    const isValid = (value: unknown): boolean =>
      Number.isInteger(value) && Number(value) >= least && Number(value) <= most;
    return this.checked(name, `a whole number from ${least} to ${most}`, isValid);
  }

  oneOf<Choice>(name: string, choices: readonly Choice[]): Choice {
    return this.checked(name, `one of ${choices.join(", ")}`, (value) => choices.includes(value as Choice));
  }

  private checked<Value>(name: string, kind: string, isValid: (value: unknown) => boolean): Value {
    if (!isValid(this.fields[name])) throw new BadQuestion(`"${name}" must be ${kind}.`);
    return this.fields[name] as Value;
  }
}

interface Setting<Value> {
  readonly takes: string;
  parse(text: string): Value | undefined;
}

const COUNT: Setting<number> = {
  takes: "a whole number, or 0 for no limit",
  parse: (text) => (/^\d{1,9}$/.test(text) ? Number(text) : undefined),
};

const SETTINGS: { readonly [Name in keyof LiveSettings]-?: Setting<LiveSettings[Name]> } = {
  logLevel: { takes: LOG_LEVELS.join(", "), parse: (text) => LOG_LEVELS.find((level) => level === text) },
  maxClientCnxns: COUNT,
  maxCnxns: COUNT,
  enforceQuota: { takes: "true or false", parse: (text) => [true, false].find((flag) => String(flag) === text) },
};

/** As in zoo.cfg, letter case does not matter. */
export function parseSetting(typedName: string, typedValue: string | undefined): Order {
  const names = Object.keys(SETTINGS) as (keyof LiveSettings)[];
  const name = names.find((known) => known.toLowerCase() === typedName.replace("-", "").toLowerCase());
  if (!name) throw new BadQuestion(`Only these can change while servers run: ${names.join(", ")}.`);
  if (typedValue === undefined) return { act: "set", name };
  const value = SETTINGS[name].parse(typedValue.trim().toLowerCase());
  if (value === undefined) throw new BadQuestion(`${name} takes ${SETTINGS[name].takes}.`);
  return { act: "set", name, value };
}
