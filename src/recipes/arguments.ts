import { BadArgumentsError, type Value } from "../client/index.ts";
import { pathFault } from "../protocol/paths.ts";

export function checkPath(path: string): string {
  if (typeof path !== "string") throw new BadArgumentsError({}, `a path must be a string, not ${typeof path}`);
  const fault = pathFault(path);
  if (fault) throw new BadArgumentsError({ path }, `not a valid path: ${fault}`);
  return path;
}

/** A recipe may send a value long after the call, when the caller has reused its buffer. */
export function copyOf(data: Value): Value {
  return data instanceof Uint8Array ? Buffer.from(data) : data;
}
