/**
 * An error that is made when a reply arrives has only the socket's frames. Recording a stack at each call would cost
 * more than the call, so a rejection waits for one microtask, in which V8 can see who awaits it.
 */

let rejectionsDue = 0;

/** Whether a result that is handed over now would overtake a rejection. If so, it has to wait for a microtask too. */
export function isRejectionDue(): boolean {
  return rejectionsDue > 0;
}

/** Calls a listener after the code that awaits the calls which have ended so far. */
export function afterSettledCalls(listener: () => void): void {
  queueMicrotask(isRejectionDue() ? () => queueMicrotask(listener) : listener);
}

/** Rejects a promise, and gives the error the frames of the async functions that await it. */
export function rejectWithCallers(
  error: unknown,
  resolve: (value: never) => void,
  reject: (error: unknown) => void,
): void {
  const rejectNow = (): void => {
    rejectionsDue--;
    if (error instanceof Error) Error.captureStackTrace(error, rejectNow);
    reject(error);
  };
  rejectionsDue++;
  // V8 follows `resolve` from this job to the promise. By the time it is called, it has no effect.
  Promise.resolve()
    .then(rejectNow)
    .then(resolve as () => void);
}
