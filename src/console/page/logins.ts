/** Who the console is to the servers, and what an ACL grants it. */
import { printable } from "../../base/printable.ts";
import type { Acl, Identity } from "../../protocol/records.ts";

export const identityName = ({ scheme, id }: Identity): string => printable(id ? `${scheme}:${id}` : scheme);

/** Every client has its address as an identity, which is no login. */
export const loginsOf = (identities: readonly Identity[]): string[] =>
  identities.filter(({ scheme }) => scheme !== "ip").map(identityName);

/** False also where only the server could tell, as for a range of addresses. */
export function seemsToGrant(acl: readonly Acl[], permission: number, identities: readonly Identity[]): boolean {
  // `whoAmI` gives a digest's user without the hash.
  const names = (entry: Acl, { scheme, id }: Identity) =>
    entry.scheme === scheme && (scheme === "digest" ? entry.id.split(":")[0] : entry.id) === id;
  const applies = (entry: Acl) =>
    entry.scheme === "world" || entry.scheme === "auth" || identities.some((identity) => names(entry, identity));
  return (
    identities.some(({ scheme }) => scheme === "super") ||
    acl.some((entry) => entry.perms & permission && applies(entry))
  );
}
