/** The kinds of value that a setting can have. Each turns an entry, or the lack of one, into a typed value. */
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { ConfigError, type Entry } from "./entries.ts";

export type Kind<T> = (entry: Entry | undefined, warn: (message: string) => void) => T;

export function refusal(entry: Entry, reason: string): ConfigError {
  return new ConfigError(`${entry.origin}: ${entry.key} ${reason}`);
}

/** For values in which `#` can mean nothing but a comment. */
export function uncommented(entry: Entry): string {
  return entry.value.split("#")[0].trim();
}

function kind<T>(parse: (entry: Entry) => T) {
  function withFallback(): Kind<T | undefined>;
  function withFallback(fallback: T): Kind<T>;
  function withFallback(fallback?: T): Kind<T | undefined> {
    return (entry) => (entry ? parse(entry) : fallback);
  }
  return withFallback;
}

/** Taken as it is. No message ever quotes it, so it suits passwords. */
export const text = kind((entry) => {
  if (entry.value.includes("\ufffd")) throw refusal(entry, "holds bytes that are not UTF-8. Save the file as UTF-8.");
  return entry.value;
});

/** ZooKeeper reads many of its numbers with Java's `Integer.decode`, hence the hexadecimal. */
export function integerIn(min: number, max: number) {
  return kind((entry) => {
    const digits = uncommented(entry);
    const value = /^([+-]?\d+|0x[\da-f]+)$/i.test(digits) ? Number(digits) : Number.NaN;
    if (value >= min && value <= max) return value;
    throw refusal(entry, `must be a whole number from ${min} to ${max}, not "${entry.value}"`);
  });
}

export const integer = integerIn(-(2 ** 31), 2 ** 31 - 1);
export const positive = integerIn(1, 2 ** 31 - 1);
export const size = integerIn(0, Number.MAX_SAFE_INTEGER);
/** 0 asks for any free port. */
export const port = integerIn(0, 65535);

export function oneOf<const T extends string>(...choices: T[]) {
  return kind((entry) => {
    const choice = choices.find((name) => name.toLowerCase() === uncommented(entry).toLowerCase());
    if (choice !== undefined) return choice;
    throw refusal(entry, `must be ${choices.join(" or ")}, not "${entry.value}"`);
  });
}

const trueOrFalse = oneOf("true", "false")();
export const flag = kind((entry) => trueOrFalse(entry, () => {}) === "true");

/** One of Java's own properties. Set-ups pass these with any value or none, so no value is refused. */
export const javaFlag: Kind<boolean> = (entry, warn) => {
  const value = entry ? uncommented(entry).toLowerCase() : "false";
  if (value !== "true" && value !== "false") warn("is neither true nor false, and is taken as false, as in Java");
  return value === "true";
};

/** A switch that gives up safety. As in ZooKeeper only `word` itself throws it, so a near miss stays safe. */
export function only(word: "yes" | "no"): Kind<boolean> {
  return (entry, warn) => {
    if (!entry) return false;
    const opposite = word === "yes" ? /^(no|false)$/i : /^(yes|true)$/i;
    if (entry.value !== word && !opposite.test(uncommented(entry))) {
      warn(`is "${entry.value}", which has no effect: as in ZooKeeper, only a plain "${word}" has one`);
    }
    return entry.value === word;
  };
}

export const list = kind((entry) =>
  uncommented(entry)
    .split(/[\s,]+/)
    .filter((item) => item !== ""),
);

export const host = kind((entry) => {
  const name = uncommented(entry).replace(/^\[(.*)\]$/, "$1");
  if (/^([\p{L}\p{N}_.-]+|[\da-f]*:[\da-f]*:[\w:.%-]*)$/iu.test(name)) return name;
  throw refusal(entry, `must be a host name or an IP address with no port, not "${entry.value}"`);
});

/** An absolute path; a relative one starts at the working directory, as in ZooKeeper. Empty means not set. */
export function path(): Kind<string | undefined> {
  return (entry, warn) => {
    const value = text()(entry, warn);
    if (!entry || !value) return undefined;
    if (entry.written !== undefined) refuseTwoReadings(entry, entry.written);
    return resolve(value);
  };
}

/** A guess here could start a server on an empty folder, beside the one that holds its data. */
function refuseTwoReadings(entry: Entry, written: string): void {
  const twoReadings = (java: string, meant: string, remedy: string) =>
    refusal(entry, `has two readings: ZooKeeper takes "${java}", but "${meant}" may be meant. ${remedy}`);

  const unescaped = written.replace(/\\([\\:=#! ]|u[\da-fA-F]{4})/g, "");
  if (unescaped.includes("\\")) {
    throw twoReadings(entry.value, written, "Use forward slashes, or double each backslash.");
  }
  if (unescaped.includes("#")) {
    const remedy = "Move the comment to a line of its own, or write \\# if it is part of the name.";
    throw twoReadings(entry.value, uncommented(entry), remedy);
  }
  if (/^(["']).*\1$/.test(written)) throw twoReadings(entry.value, entry.value.slice(1, -1), "Remove the quotes.");
  const asLatin1 = Buffer.from(written).toString("latin1");
  if (asLatin1 !== written && existsSync(asLatin1)) {
    throw twoReadings(asLatin1, entry.value, "The first exists: rename it to the second.");
  }
}
