import { useLayoutEffect, useState } from "preact/hooks";
import type { CallError } from "../api.ts";
import { sleep, useLatest } from "../hooks.ts";

const PAUSE_AFTER_FAILURE_MS = 1000;
/** The servers log each refusal, and it will not mend itself soon. */
const PAUSE_AFTER_REFUSAL_MS = 60_000;
const HIDDEN_CHECK_MS = 200;

export interface Polled<Value> {
  readonly value?: Value;
  readonly error?: CallError;
}

export const isRefusal = (error?: CallError): boolean =>
  error?.name === "NoAuthError" || error?.name === "UnimplementedError";

/** Asks again and again while somebody looks. It never gives the answer to another `question` than the present one. */
export function usePolled<Value>(
  question: string,
  pauseMs: number,
  ask: () => Promise<Value>,
  delayMs = 0,
): Polled<Value> {
  const [answer, setAnswer] = useState<Polled<Value> & { question: string }>();
  const latest = useLatest(ask);
  useLayoutEffect(() => {
    let isWanted = true;
    const step = async (): Promise<number> => {
      if (document.hidden) return HIDDEN_CHECK_MS;
      const polled: Polled<Value> = await latest.current().then(
        (value) => ({ value }),
        (error) => ({ error }),
      );
      if (isWanted) setAnswer({ ...polled, question });
      return isRefusal(polled.error) ? PAUSE_AFTER_REFUSAL_MS : polled.error ? PAUSE_AFTER_FAILURE_MS : pauseMs;
    };
    void (async () => {
      await sleep(delayMs);
      while (isWanted) await sleep(await step());
    })();
    return () => {
      isWanted = false;
    };
  }, [question, pauseMs, delayMs, latest]);
  return answer?.question === question ? answer : {};
}
