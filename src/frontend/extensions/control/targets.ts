/** Whom an operator means: a session by its id, an address or network, or a login as `scheme:name`. */
import type { Authority } from "../../../auth/authority.ts";
import { ipProvider, spellAddress } from "../../../auth/ip.ts";
import type { Identity } from "../../../protocol/records.ts";
import { hex } from "../../../protocol/zxid.ts";
import { BadQuestion } from "./questions.ts";

/** A longer login is cut to this, wherever it is shown, kept or compared. */
const MAX_LOGIN_LENGTH = 256;

export interface Subject {
  readonly session: string;
  readonly address?: string;
  readonly logins?: readonly string[];
}

export function loginsOf(authority: Authority, identities: readonly Identity[]): string[] {
  const logins = identities.filter(({ scheme }) => scheme !== "ip");
  return authority.whoAmI(logins).map(({ scheme, id }) => (id ? `${scheme}:${id}` : scheme).slice(0, MAX_LOGIN_LENGTH));
}

/** Some clients print their ids in decimal. */
export function sessionIn(text: string): string | undefined {
  return /^(0x[\da-f]{1,16}|-?\d{10,19})$/i.test(text) ? hex(BigInt(text)) : undefined;
}

/** Returns the one spelling under which the target is kept. */
export function parseTarget(authority: Authority, typed: string): string {
  const text = typed.trim();
  const network = text.replace(/^ip:/, "").replace(/^[^/]+/, spellAddress);
  const known = sessionIn(text) ?? (ipProvider.isValid?.(network) ? network : undefined);
  if (known) return known;
  const [scheme, id = ""] = text.split(/:(.*)/s);
  const [login] = loginsOf(authority, [{ scheme, id }]);
  if (id !== "" && login === text.slice(0, MAX_LOGIN_LENGTH)) return login;
  // The text is not repeated, since it may hold a password.
  throw new BadQuestion(
    "Name a session as 0x1000a2f, an address as 10.0.0.5 or 10.0.0.0/24, or a login as digest:alice or sasl:bob. " +
      "Leave out ports and passwords.",
  );
}

export function matches(target: string, { session, address, logins }: Subject): boolean {
  if (target === session || logins?.includes(target)) return true;
  return address !== undefined && ipProvider.matches?.(spellAddress(address), target) === true;
}
