import { printable } from "../../base/printable.ts";
import type { Api, Failure, Input } from "../messages.ts";

const PATIENCE_MS = 30_000;

/** Its name is the server's for the error, or "Unauthorized", or "NoAnswer". */
export class CallError extends Error {
  readonly isInDoubt: boolean;

  constructor({ name, message, isInDoubt }: Failure) {
    super(printable(message));
    this.name = name;
    this.isInDoubt = isInDoubt;
  }
}

/** The token of the address. All tabs share the stored one, so this replaces it only once it has worked. */
let offered = new URLSearchParams(location.search).get("token");
// The token leaves the address bar, where it would be bookmarked or shown on a shared screen.
if (offered) history.replaceState(null, "", location.pathname + location.hash);

async function post(name: string, input: unknown, signal: AbortSignal): Promise<Response> {
  const tried = offered;
  const headers = { Authorization: `Bearer ${encodeURIComponent(tried ?? localStorage.getItem("token") ?? "")}` };
  const response = await fetch(`api/${name}`, { method: "POST", headers, body: JSON.stringify(input), signal });
  if (!tried) return response;
  if (response.ok) localStorage.setItem("token", tried);
  if (response.ok || response.status === 401) offered = null;
  return response.status === 401 ? post(name, input, signal) : response;
}

/** Rejects with a `CallError`. A caller that gives a signal decides for itself how long to wait. */
export async function call<Name extends keyof Api>(
  name: Name,
  input: Input<Name>,
  signal = AbortSignal.timeout(PATIENCE_MS),
): Promise<ReturnType<Api[Name]>> {
  let failure: Failure = { name: "NoAnswer", message: "The console did not answer.", isInDoubt: true };
  const response = await post(name, input, signal).catch(() => undefined);
  const body = await response?.json().catch(() => undefined);
  if (body !== undefined && response?.ok) return body;
  if (body) failure = response?.status === 401 ? { ...body, name: "Unauthorized" } : body;
  throw new CallError(failure);
}
