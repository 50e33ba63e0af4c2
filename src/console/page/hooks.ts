import { useLayoutEffect, useRef, useState } from "preact/hooks";

const PAUSE_AFTER_FAILURE_MS = 1000;

export const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** For code that outlives a render: `current` is always the latest render's value. */
export function useLatest<Value>(value: Value): { readonly current: Value } {
  const ref = useRef(value);
  ref.current = value;
  return ref;
}

/** Runs `step` again and again while the component is there. Each run gives the pause before the next. */
export function useRepeat(step: () => Promise<number>): void {
  const latest = useLatest(step);
  useLayoutEffect(() => {
    let isMounted = true;
    const loop = async (): Promise<void> => {
      // The header reports failures, for all callers.
      while (isMounted) await sleep(await latest.current().catch(() => PAUSE_AFTER_FAILURE_MS));
    };
    void loop();
    return () => {
      isMounted = false;
    };
  }, []);
}

/** Asks anew whenever `question` is another object, and never gives the answer to an earlier one. */
export function useAnswer<Question extends object, Answer>(
  question: Question | undefined,
  ask: (question: Question, signal: AbortSignal) => Promise<Answer>,
): { answer?: Answer; problem?: string } {
  const [outcome, setOutcome] = useState<{ question: Question; answer?: Answer; problem?: string }>();
  useLayoutEffect(() => {
    if (!question) return;
    const asking = new AbortController();
    void ask(question, asking.signal)
      .then(
        (answer) => ({ answer }),
        (error: Error) => ({ problem: error.message }),
      )
      .then((result) => asking.signal.aborted || setOutcome({ question, ...result }));
    return () => asking.abort();
  }, [question]);
  return outcome && outcome.question === question ? outcome : {};
}
