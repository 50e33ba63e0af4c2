import { setTimeout as sleep } from "node:timers/promises";
import { printable } from "../../base/printable.ts";
import { askControl } from "../../client/control.ts";
import type { Client } from "../../client/index.ts";
import { Code } from "../../protocol/codes.ts";
import type { Answer, Counts, Measure } from "../../protocol/control.ts";
import { type OutputFlags, printResult, write } from "../client/output.ts";
import { warn } from "../data/output.ts";
import { gapsIn } from "./coverage.ts";
import { table } from "./table.ts";

interface TopFlags extends OutputFlags {
  readonly seconds?: number;
  readonly sort: Measure;
  readonly rows?: number;
}

const USUAL_SECONDS = 2;
const USUAL_ROWS = 10;
/** The heading, and each table's own heading and gap. */
const OTHER_LINES = 10;
const FIGURES = ["reads/s", "writes/s", "bytes/s", "events/s", "errors/s"];
const CLEAR_SCREEN = "\x1b[H\x1b[J";
const PASSING: readonly unknown[] = [Code.ConnectionLoss, Code.SessionExpired, Code.Throttled];

const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

export async function showTop(zk: Client, flags: TopFlags): Promise<void> {
  if (process.stdout.isTTY && !flags.json && flags.seconds === undefined) return showLive(zk, flags);
  const { seconds = USUAL_SECONDS, sort, rows = USUAL_ROWS } = flags;
  const top = await askControl(zk, "top", { seconds, sort, rows });
  warn(gapsIn(top));
  await printResult(flags, { seconds, ...top }, linesOf(top, seconds));
}

/** It outlasts elections, and the last picture stays on the screen after Ctrl-C. */
async function showLive(zk: Client, { sort, rows }: TopFlags): Promise<void> {
  const { stdout } = process;
  const interrupted = new AbortController();
  const { signal } = interrupted;
  process.once("SIGINT", () => interrupted.abort());
  await write(`Counting for ${USUAL_SECONDS} s…\n`);
  while (!signal.aborted) {
    const fitting = Math.min(USUAL_ROWS, Math.max(1, Math.floor(((stdout.rows || 24) - OTHER_LINES) / 3)));
    let lines: string[];
    try {
      const top = await askControl(zk, "top", { seconds: USUAL_SECONDS, sort, rows: rows ?? fitting }, signal);
      lines = [...gapsIn(top), ...linesOf(top, USUAL_SECONDS)];
    } catch (error) {
      if (signal.aborted) return;
      if (!PASSING.includes((error as { code?: unknown }).code)) throw error;
      lines = [printable((error as Error).message)];
      await sleep(500);
    }
    const heading = `${new Date().toLocaleTimeString("en-GB")}, by ${sort}. Ctrl-C stops.`;
    await write(`${CLEAR_SCREEN}${[heading, ...lines].join("\n")}\n`);
  }
}

function linesOf({ total, sessions, addresses, paths }: Answer<"top">, seconds: number): string[] {
  if (sessions.length === 0) return [`No client did anything in ${seconds} s.`];
  const rates = ({ reads, writes, bytes, events, errors }: Counts) =>
    Object.fromEntries(
      [reads, writes, bytes, events, errors].map((count, at) => [FIGURES[at], brief(count / seconds)]),
    );
  const tables = [
    sessions.map((row) => ({
      ...rates(row),
      session: row.session,
      address: row.address,
      logins: row.logins.join(",") || undefined,
      mostly: row.path,
    })),
    addresses.map((row) => ({ ...rates(row), address: row.address })),
    paths.map((row) => ({ ...rates(row), path: row.path })),
  ];
  const sums = Object.entries(rates(total)).map(([name, rate]) => `${rate} ${name}`);
  return [
    `Over ${seconds} s: ${sums.join(", ")}`,
    ...tables.flatMap((rows) => (rows.length > 0 ? ["", ...table(rows, FIGURES)] : [])),
  ];
}
