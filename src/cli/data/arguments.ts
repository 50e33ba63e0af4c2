import { InvalidArgumentError } from "commander";
import { pathFault } from "../../protocol/paths.ts";
import type { Point } from "../../tree/logged-changes.ts";

const HEX = /^0x[\da-f]{1,16}$/i;
const TIME = /^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)? ?(Z|[+-]\d\d:?\d\d)?$/i;

export function parsePoint(typed: string): Point {
  const text = typed.trim();
  if (HEX.test(text)) return { zxid: BigInt(text) };
  const [, day, , , zone] = TIME.exec(text) ?? [];
  if (day && !zone) throw new InvalidArgumentError("A time needs its zone: add Z for UTC, or an offset like +01:00.");
  const time = Date.parse(
    text
      .toUpperCase()
      .replace(/ (?=\d)/, "T")
      .replace(" ", ""),
  );
  // Date.parse takes the 30th of February for a day in March.
  if (day && !Number.isNaN(time) && new Date(day).toISOString().startsWith(day)) return { time };
  throw new InvalidArgumentError("Give a zxid such as 0x300000a2f, or a time such as 2026-03-01T12:00:00Z.");
}

const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** A point, or an age such as `10m`. */
export function parsePastPoint(typed: string): Point {
  const [, count, unit] = /^(\d{1,6}) ?([smhd])(?: ago)?$/.exec(typed.trim()) ?? [];
  const point = unit ? { time: Date.now() - Number(count) * UNIT_MS[unit] } : parsePoint(typed);
  if ("time" in point && point.time > Date.now()) {
    throw new InvalidArgumentError("That time is yet to come: check its zone.");
  }
  return point;
}

/** Servers print session ids in hex, and some clients in decimal. */
export function parseSession(typed: string): bigint {
  const text = typed.trim();
  if (HEX.test(text) || /^-?\d{1,20}$/.test(text)) return BigInt.asIntN(64, BigInt(text));
  throw new InvalidArgumentError("Give a session id such as 0x100004e2a1b0003, or the same in decimal.");
}

export function parsePath(typed: string): string {
  // "/$unset/" must not come to mean the root.
  const path = typed.replace(/(?<=[^/])\/$/, "");
  const fault = pathFault(path);
  if (fault) throw new InvalidArgumentError(`No znode has that path: ${fault}.`);
  return path;
}
