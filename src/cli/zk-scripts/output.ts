/** The text that ZooKeeper's zkCli.sh prints, which scripts take apart. */
import { printable } from "../../base/printable.ts";
import { messageOf, ZooKeeperError } from "../../client/errors.ts";
import type { Stat, WatchEvent } from "../../client/index.ts";
import { Code } from "../../protocol/codes.ts";
import type { Acl } from "../../protocol/records.ts";
import { lettersOf } from "../client/acls.ts";
import { statLines } from "../client/output.ts";

const REFUSALS = new Map<number, string>([
  [Code.NoNode, "Node does not exist"],
  [Code.NodeExists, "Node already exists"],
  [Code.NotEmpty, "Node not empty"],
  [Code.NoChildrenForEphemerals, "Ephemerals cannot have children"],
  [Code.NotReadOnly, "Not a read-only call"],
  [Code.InvalidACL, "Acl is not valid "],
  [Code.NoAuth, "Insufficient permission "],
  [Code.BadVersion, "version No is not valid "],
  [Code.QuotaExceeded, "Quota has exceeded "],
]);

const EVENTS = {
  created: "NodeCreated",
  deleted: "NodeDeleted",
  dataChanged: "NodeDataChanged",
  childrenChanged: "NodeChildrenChanged",
  missed: "None",
};

/** A pipe gets the text as it is. A terminal gets no control characters but the ends of lines. */
function printTo(stream: NodeJS.WriteStream, lines: readonly string[]): void {
  const text = lines.map((line) => `${line}\n`).join("");
  stream.write(stream.isTTY ? text.replace(/[^\n\t]+/g, printable) : text);
}

export const print = (...lines: string[]): void => printTo(process.stdout, lines);
export const remark = (...lines: string[]): void => printTo(process.stderr, lines);
export const printList = (items: string[]): void => print(`[${items.sort().join(", ")}]`);
export const printStat = (stat: Stat): void => print(...statLines(stat, javaDate));

export function printAcl(acl: readonly Acl[]): void {
  for (const { scheme, id, perms } of acl) print(`'${scheme},'${id}`, `: ${lettersOf(perms)}`);
}

export function printEvent(state: string, event?: WatchEvent): void {
  const what = `type:${EVENTS[event?.type ?? "missed"]} path:${event?.path ?? null} zxid: ${event?.zxid ?? -1}`;
  print("", "WATCHER::", "", `WatchedEvent state:${state} ${what}`);
}

export function printFailure(error: unknown): void {
  const { code = Code.Ok, path } = error instanceof ZooKeeperError ? error : {};
  const name = Object.entries(Code).find(([, value]) => value === code)?.[0];
  if (REFUSALS.has(code) && path !== undefined) remark(`${REFUSALS.get(code)}: ${path}`);
  else remark(code === Code.Ok ? messageOf(error) : `KeeperErrorCode = ${name} for ${messageOf(error)}`);
}

/** Such as `Thu Jan 01 00:00:00 UTC 1970`. */
function javaDate(time: number): string {
  const date = new Date(time);
  const [weekday, month, day, year, clock] = date.toString().split(" ");
  const zone = date.toLocaleTimeString("en-US", { timeZoneName: "short" }).split(/\s/).at(-1);
  return [weekday, month, day, clock, zone, year].join(" ");
}

/** The table that `get -x` prints. */
export function hexTable(data: Buffer): string {
  if (data.length === 0) return "";
  const rule = `+${"-".repeat(8)}+${"-".repeat(49)}+${"-".repeat(16)}+`;
  const columns = [..."0123456789abcdef"].map((digit) => digit.padStart(3)).join("");
  const lines = [`${" ".repeat(9)}+${"-".repeat(49)}+`, `${" ".repeat(9)}|${columns} |`, rule];
  for (let at = 0; at < data.length; at += 16) {
    const row = data.subarray(at, at + 16);
    const bytes = row.toString("hex").replace(/../g, " $&").padEnd(49);
    const text = row.toString("latin1").replace(/[^ -~]/g, ".");
    lines.push(`|${at.toString(16).padStart(8, "0")}|${bytes}|${text.padEnd(16)}|`);
  }
  return [...lines, rule].join("\n");
}
