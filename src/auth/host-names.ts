/** Which hosts a certificate is for, by the rules of ZooKeeper's `ZKHostnameVerifier`. */
import { X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import type { PeerCertificate } from "node:tls";

/** Node escapes the commas within a name, so the list can be split. */
export function alternativeNames(certificate: X509Certificate, kind: "DNS" | "IP Address"): string[] {
  const names = certificate.subjectAltName?.split(", ") ?? [];
  return names.filter((name) => name.startsWith(`${kind}:`)).map((name) => name.slice(kind.length + 1));
}

/** Of several, only the most specific counts. It is the last in the certificate, and the first as Java spells it. */
function commonName(certificate: X509Certificate): string | undefined {
  return [certificate.toLegacyObject().subject?.CN ?? []].flat().at(-1);
}

/** The first `*` stands for any text without a dot, wherever it is. */
function matches(pattern: string, host: string): boolean {
  const [before, after] = pattern.toLowerCase().split(/\*(.*)/s);
  if (after === undefined) return before === host;
  const rest = host.slice(before.length);
  return host.startsWith(before) && rest.endsWith(after) && !rest.slice(0, rest.length - after.length).includes(".");
}

/** The common name counts only where no alternative name is a host or an address. */
export function isForHost(certificate: X509Certificate, given: string): boolean {
  // A dot at the end only keeps the resolver from searching.
  const host = given.toLowerCase().replace(/\.$/, "");
  const names = alternativeNames(certificate, "DNS");
  if (names.length === 0 && alternativeNames(certificate, "IP Address").length === 0) {
    const name = commonName(certificate);
    return name !== undefined && matches(name, host);
  }
  if (isIP(host)) return certificate.checkIP(host.split("%")[0]) !== undefined;
  return names.some((name) => matches(name, host));
}

/** In place of Node's check of that name, with the same code in its error. */
export function checkServerIdentity(host: string, { raw }: PeerCertificate): Error | undefined {
  const certificate = new X509Certificate(raw);
  if (isForHost(certificate, host)) return undefined;
  const names = certificate.subjectAltName ?? certificate.subject?.replaceAll("\n", ", ");
  const error = new Error(`the server's certificate is for ${names}, not for ${host}`);
  return Object.assign(error, { code: "ERR_TLS_CERT_ALTNAME_INVALID" });
}
