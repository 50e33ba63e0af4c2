/**
 * Loaded into a server with `--import`. A timer notes how much CPU time the main thread has used since it last fired,
 * which is one pass of the event loop or several short ones. Each line of $TURN_LOG has a time and such a figure, in ms.
 */
import { subscribe } from "node:diagnostics_channel";
import { appendFileSync, openSync, readSync } from "node:fs";
import { isMainThread } from "node:worker_threads";

const INTERVAL_MS = 5;
/** Of the shorter passes only the longest in each such period is logged. */
const PERIOD_MS = 100;

function watch() {
  const schedstat = openSync("/proc/thread-self/schedstat", "r");
  const text = Buffer.alloc(64);
  const cpuMs = () =>
    Number.parseInt(text.toString("latin1", 0, readSync(schedstat, text, 0, text.length, 0)), 10) / 1e6;
  let before = cpuMs();
  let longest = 0;
  let loggedAt = Date.now();
  setInterval(() => {
    const now = cpuMs();
    longest = Math.max(longest, now - before);
    before = now;
    if (Date.now() - loggedAt < PERIOD_MS) return;
    loggedAt = Date.now();
    appendFileSync(process.env.TURN_LOG, `${loggedAt} ${longest}\n`);
    longest = 0;
  }, INTERVAL_MS).unref();
}

// Until its first connection a server only loads its code, and nobody waits for it.
let watching = !isMainThread;
subscribe("net.server.socket", () => {
  if (!watching) watch();
  watching = true;
});
