import type { LogEvent } from "../base/log-events.ts";
import { printable } from "../base/printable.ts";
import type { Log } from "../contracts/host.ts";
import { LOG_LEVELS, type LogLevel } from "../protocol/control.ts";
import { hex } from "../protocol/zxid.ts";
import type { LineCount } from "./log-output.ts";

export interface LogOptions {
  readonly level: LogLevel;
  readonly format: "text" | "json";
  /** Gets one line at a time, without its end. */
  readonly write: (line: string, isAudit: boolean) => void;
  /** Where `write` counts the lines that it drops. */
  readonly dropped?: LineCount;
}

export interface ServerLog extends Log {
  /** No level silences it. */
  audit(message: string): void;
  readonly format: LogOptions["format"];
  readonly dropped: LineCount;
}

type Level = LogLevel | "audit";

export function formatLine(format: LogOptions["format"], level: Level, message: string, event?: LogEvent): string {
  const time = new Date().toISOString();
  return printable(
    format === "json"
      ? JSON.stringify({ time, level, message, ...event }, (_, value) =>
          typeof value === "bigint" ? hex(value) : value,
        )
      : `${time} ${level.toUpperCase().padEnd(5)} ${message}`,
  );
}

export function createLog({ level: usual, format, write, dropped = { lines: 0, audit: 0 } }: LogOptions): ServerLog {
  let lowest = usual;
  const overrideLevel = (level = usual): LogLevel => {
    lowest = level;
    return level;
  };
  const at = (level: Level) => (message: string, event?: LogEvent) => {
    if (level !== "audit" && LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(lowest)) return;
    write(formatLine(format, level, message, event), level === "audit");
  };
  const levels = { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error"), audit: at("audit") };
  return { ...levels, overrideLevel, format, dropped };
}

/** A program's own log gets the message alone, because `console` and others would print a second argument. */
export function messagesOnly(log: Log & Partial<Pick<ServerLog, "audit">>): Log {
  const at = (level: Level) => (message: string) => log[level]?.(message);
  const levels = { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
  return { ...levels, overrideLevel: log.overrideLevel, ...(log.audit && { audit: at("audit") }) };
}

/** For warnings that strangers can cause at will: at most one in ten seconds, with a count of those left out. */
export function sparingly(log: Log): (message: string) => void {
  let quietUntil = 0;
  let leftOut = 0;
  return (message) => {
    if (performance.now() < quietUntil) {
      leftOut++;
      log.debug(message);
      return;
    }
    log.warn(leftOut > 0 ? `${message} (and ${leftOut} more like it)` : message);
    quietUntil = performance.now() + 10_000;
    leftOut = 0;
  };
}
