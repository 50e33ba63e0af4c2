import { checkSignal } from "../client/arguments.ts";
import { BadArgumentsError, type CallOptions } from "../client/index.ts";
import { warnOfUnknownOptions } from "../client/warnings.ts";
import { pathFault } from "../protocol/paths.ts";

export function checkPath(path: string): string {
  if (typeof path !== "string") throw new BadArgumentsError({}, `a path must be a string, not ${typeof path}`);
  const fault = pathFault(path);
  if (fault) throw new BadArgumentsError({ path }, `not a valid path: ${fault}`);
  return path;
}

/** Gives a call's signal, and warns of any option but that and `others`. */
export function signalOf(call: string, options: CallOptions, ...others: string[]): AbortSignal | undefined {
  warnOfUnknownOptions(call, options, ["signal", ...others]);
  checkSignal(options.signal);
  return options.signal;
}
