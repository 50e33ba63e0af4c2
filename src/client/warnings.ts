/** Slips that earlier releases let pass. The program goes on running, and its author is told once. */

/** Keys may come from a program's data, so the memory of them is bounded. */
const MAX_WARNINGS = 200;
const warned = new Set<string>();

/** What other clients call our options. The first one that the call takes is suggested. */
const OUR_NAMES = new Map<string, readonly string[]>([
  ["ssl", ["tls"]],
  ["secure", ["tls"]],
  ["timeout", ["sessionTimeout", "signal"]],
  ["logger", ["log"]],
  ["credentials", ["auth"]],
  ["authinfo", ["auth"]],
  ["recursive", ["parents", "type"]],
  ["makepath", ["parents"]],
  ["sequence", ["sequential"]],
  ["mode", ["ephemeral", "type"]],
  ["flags", ["ephemeral"]],
  ["value", ["data"]],
]);

export function warnOnce(code: string, message: string): void {
  if (warned.has(message) || warned.size >= MAX_WARNINGS) return;
  warned.add(message);
  process.emitWarning(message, { type: "ZabraWarning", code });
}

/** Whether the two differ in one place, by at most two letters. */
function isMistyped(one: string, other: string): boolean {
  const shorter = Math.min(one.length, other.length);
  let start = 0;
  while (start < shorter && one[start] === other[start]) start++;
  let end = 0;
  while (start + end < shorter && one.at(-1 - end) === other.at(-1 - end)) end++;
  return start + end >= Math.max(one.length - 2, other.length - 2, 2);
}

function likelyName(unknown: string, known: readonly string[]): string | undefined {
  const typed = unknown.toLowerCase().replace(/[_-]/g, "");
  const first = (fits: (name: string) => boolean): string | undefined => known.find((name) => fits(name.toLowerCase()));
  return (
    first((name) => name === typed) ??
    OUR_NAMES.get(typed)?.find((name) => known.includes(name)) ??
    first((name) => isMistyped(typed, name)) ??
    known.filter((name) => typed.includes(name.toLowerCase())).sort((a, b) => b.length - a.length)[0]
  );
}

/**
 * Warns of each key of `options` that `call` does not take, and names the likely one. Values are never shown.
 *
 *     warnOfUnknownOptions("Lock.acquire", options, ["signal"]);
 */
export function warnOfUnknownOptions(call: string, options: unknown, known: readonly string[]): void {
  if (options === undefined) return;
  if (typeof options !== "object" || Array.isArray(options)) {
    const kind = Array.isArray(options) ? "array" : typeof options;
    warnOnce("ZABRA_UNKNOWN_OPTION", `${call} ignores the ${kind} given as its options, which go in an object.`);
    return;
  }
  for (const key in options) {
    if (known.includes(key) || options[key as keyof typeof options] === undefined) continue;
    const likely = likelyName(key, known);
    const advice = likely ? `Did you mean "${likely}"?` : `It takes ${known.join(", ")}.`;
    warnOnce("ZABRA_UNKNOWN_OPTION", `${call} ignores the unknown option ${JSON.stringify(key)}. ${advice}`);
  }
}

/** Node's own helpers, such as `events.once`, listen for these on any emitter. */
const NODE_EVENTS = ["newListener", "removeListener", "error"];

/** Warns whenever somebody listens on `emitter` for an event that is not among `known`. */
export function warnOfUnknownEvents(
  name: string,
  emitter: { on(event: "newListener", listener: (event: string | symbol) => void): unknown },
  known: readonly string[],
  advice = `It emits ${known.map((event) => `"${event}"`).join(", ")}.`,
): void {
  emitter.on("newListener", (event) => {
    if (typeof event !== "string" || known.includes(event) || NODE_EVENTS.includes(event)) return;
    warnOnce("ZABRA_UNKNOWN_EVENT", `${name} never emits ${JSON.stringify(event)}. ${advice}`);
  });
}
