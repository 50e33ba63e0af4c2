import dns from "node:dns";
import { isIP } from "node:net";

const underWay = new Map<string, Promise<string[]>>();

/**
 * A name's addresses, IPv4 first. Nothing is remembered, but a lookup under way is shared: each one holds a thread,
 * and retries against a silent name server would otherwise pile up in front of the lookups that can succeed.
 */
export async function resolve(host: string): Promise<string[]> {
  if (isIP(host)) return [host];
  let lookup = underWay.get(host);
  if (!lookup) {
    lookup = dns.promises
      .lookup(host, { all: true })
      .then((found) => found.sort((a, b) => a.family - b.family).map(({ address }) => address))
      .finally(() => underWay.delete(host));
    underWay.set(host, lookup);
  }
  return lookup;
}
