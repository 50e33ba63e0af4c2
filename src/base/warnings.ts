import type { LogEvent } from "./log-events.ts";

/** Logs a warning, unless one on that topic was logged a moment ago. */
export type Warn = (topic: string, message: string, event?: LogEvent) => void;

const QUIET_MS = 5000;
const MAX_TOPICS = 1024;

/** Clients can cause warnings at any rate. Each topic gets one every few seconds, with a count of those left out. */
export function limitedWarnings(
  clock: { now(): number },
  log: { warn(message: string, event?: LogEvent): void },
): Warn {
  const topics = new Map<string, { quietUntil: number; skipped: number }>();
  return (topic, message, event) => {
    const recent = topics.get(topic);
    if (recent && clock.now() < recent.quietUntil) {
      recent.skipped++;
      return;
    }
    if (topics.size >= MAX_TOPICS) topics.clear();
    topics.set(topic, { quietUntil: clock.now() + QUIET_MS, skipped: 0 });
    log.warn(recent?.skipped ? `${message} (and ${recent.skipped} more like it)` : message, event);
  };
}
