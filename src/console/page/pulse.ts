/** The call that keeps the page live: the state of the console's connection, and the changes since the last one. */
import { createContext } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { ChangeLine, Pulse } from "../messages.ts";
import { type CallError, call } from "./api.ts";
import { useLatest, useRepeat } from "./hooks.ts";

const EVERY_MS = 400;
const PATIENCE_MS = 4000;

export interface Status {
  /** The latest one that came. */
  readonly pulse?: Omit<Pulse, "changes" | "cursor">;
  /** Set while the console itself is silent, or refuses the token. */
  readonly failure?: CallError;
}

type Listener = (changes: readonly ChangeLine[]) => void;

const listeners = new Set<Listener>();

export const StatusContext = createContext<Status>({});

export function usePulse(): Status {
  const [status, setStatus] = useState<Status>({});
  const after = useRef("");
  useRepeat(async () => {
    try {
      const { changes, cursor, ...pulse } = await call(
        "pulse",
        { after: after.current },
        AbortSignal.timeout(PATIENCE_MS),
      );
      after.current = cursor;
      if (JSON.stringify({ pulse }) !== JSON.stringify(status)) setStatus({ pulse });
      if (changes.length > 0) for (const listener of listeners) listener(changes);
    } catch (error) {
      setStatus(({ pulse }) => ({ pulse, failure: error as CallError }));
    }
    return EVERY_MS;
  });
  return status;
}

/** Gives the listener every change once, in order, with a "missed" line for each gap. */
export function useChanges(listener: Listener): void {
  const latest = useLatest(listener);
  useLayoutEffect(() => {
    const forward: Listener = (changes) => latest.current(changes);
    listeners.add(forward);
    return () => void listeners.delete(forward);
  }, []);
}
