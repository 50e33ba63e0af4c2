/** A search's results, kept up with the changes. They carry the text that they answer, and show under no other. */
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { type ChangeLine, MAX_MATCHES, type Matches } from "../../messages.ts";
import { call } from "../api.ts";
import { plural } from "../format.ts";
import { sleep } from "../hooks.ts";
import { useChanges } from "../pulse.ts";

const TYPING_PAUSE_MS = 250;

export interface Found extends Matches {
  /** Changes went unreported after the search began. */
  readonly hasGap?: boolean;
}

export interface Search {
  /** Both are missing while the search runs. */
  readonly found?: Found;
  readonly problem?: string;
  again(): void;
}

export function useSearch(text: string): Search {
  const [attempt, setAttempt] = useState(0);
  const [answer, setAnswer] = useState<{ text: string; found?: Found; problem?: string }>();
  /** What the changes have done while the search runs, which may have passed those places already. */
  const meanwhile = useRef<ChangeLine[] | undefined>(undefined);

  useLayoutEffect(() => {
    const running = new AbortController();
    const run = async (): Promise<void> => {
      await sleep(TYPING_PAUSE_MS);
      running.signal.throwIfAborted();
      const changes: ChangeLine[] = [];
      meanwhile.current = changes;
      const matches = await call("search", { text }, running.signal);
      if (!running.signal.aborted) setAnswer({ text, found: withChanges(matches, changes) });
    };
    setAnswer(undefined);
    if (text) run().catch(({ message }) => running.signal.aborted || setAnswer({ text, problem: message }));
    return () => running.abort();
  }, [text, attempt]);

  useChanges((all) => {
    const changes = all.filter((change) => bearsOn(text, change));
    if (!text || changes.length === 0) return;
    if (!answer) meanwhile.current?.push(...changes);
    setAnswer((now) => (now?.found ? { text: now.text, found: withChanges(now.found, changes) } : now));
  });

  return { ...(answer?.text === text && answer), again: () => setAttempt(attempt + 1) };
}

export function summaryOf({ paths, complete, hidden, hasGap }: Found): string {
  const doubts = [
    !complete && "The search stopped early, so there may be more.",
    hidden > 0 && `It could not look below ${plural(hidden, "node")} that an ACL hides.`,
    hasGap && "Changes were missed since, so this may be out of date.",
  ].filter(Boolean);
  if (paths.length === 0 && doubts.length === 0) return "No path holds this text.";
  return [`${plural(paths.length, "path")} found.`, ...doubts].join(" ");
}

function bearsOn(text: string, { type, path }: ChangeLine): boolean {
  return (
    type === "missed" || (["created", "deleted"].includes(type) && path.toLowerCase().includes(text.toLowerCase()))
  );
}

function withChanges(found: Found, changes: readonly ChangeLine[]): Found {
  const paths = new Set(found.paths);
  let { complete, hasGap } = found;
  for (const { type, path } of changes) {
    if (type === "missed") hasGap = true;
    else if (type === "deleted") paths.delete(path);
    else if (paths.size < MAX_MATCHES) paths.add(path);
    else complete = false;
  }
  return { paths: [...paths].sort(), complete, hidden: found.hidden, hasGap };
}
