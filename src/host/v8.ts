/** V8's settings for a process that is nothing but a server. docs/performance.md says what each has bought. */
import { setFlagsFromString } from "node:v8";

/** How far the heap may grow between full collections, for each whole GiB of the budget. */
const GROWTH_PERCENT = { perGiB: 100, most: 200 } as const;
/** A function gets a tick for each run of this much bytecode. It is a quarter of V8's default. */
const TICK_BYTES = 16_384;
/** How hot a function must get before V8 optimizes it. `usual` is V8's default. */
const TICKS = { usual: 3, heldBack: 100 } as const;
/** The writes that have waited for a long step are answered by then. */
const HOLD_MS = 300;

let release: NodeJS.Timeout | undefined;

/** The flags are V8's own, so they are set only on the release that they were measured with. */
function setFlag(flag: string): void {
  if (process.versions.node.startsWith("20.")) setFlagsFromString(flag);
}

/** Call it before the server's modules load, which would grow the space for new objects. */
export function tuneV8(): void {
  // A request's objects die within a turn or two. Letting their space grow costs up to 25 MiB, and buys no speed.
  setFlag("--semi-space-growth-factor=1");
}

/** Call it once the modules have loaded, since their code runs only once. */
export function tuneV8For(budgetBytes: number): void {
  // A trickle of requests then gets their code compiled before the first burst needs it.
  setFlag(`--interrupt-budget=${TICK_BYTES}`);
  // Socket buffers count as growth of the heap, which is small. So large values would cause a full collection every 17 MiB.
  const percent = Math.min(Math.floor(budgetBytes / 2 ** 30) * GROWTH_PERCENT.perGiB, GROWTH_PERCENT.most);
  if (percent > 0) setFlag(`--heap-growing-percent=${percent}`);
}

/**
 * A long step or a burst on a path that was seldom taken makes dozens of functions hot at once. Where cores are few, V8's
 * compiler threads then take more time from it than their code gives back. So for a moment only the hottest are compiled.
 */
export function holdCompilerBack(): void {
  setFlag(`--ticks-before-optimization=${TICKS.heldBack}`);
  release ??= setTimeout(() => setFlag(`--ticks-before-optimization=${TICKS.usual}`), HOLD_MS).unref();
  release.refresh();
}
