/** Java's names for TLS versions and cipher suites, as options for Node's TLS. */
import { DEFAULT_CIPHERS, getCiphers, type SecureContextOptions, type SecureVersion } from "node:tls";
import { SecurityError } from "./files.ts";

const VERSIONS: readonly SecureVersion[] = ["TLSv1.2", "TLSv1.3"];

/** With RSA key exchange, whoever gets the key later can read all recorded traffic. */
const FORWARD_SECRET = `${DEFAULT_CIPHERS}:!kRSA`;

/** TLS 1.3 suites have one name everywhere. */
const isForTls13 = (suite: string): boolean => suite.startsWith("TLS_");

function openSslName(suite: string): string {
  const [, exchange, cipher] = /^TLS_(.+)_WITH_(.+)$/.exec(suite) ?? [];
  if (!exchange) return suite;
  const tail = cipher.replace("AES_", "AES").replace("_CBC", "").replace("POLY1305_SHA256", "POLY1305");
  return `${exchange === "RSA" ? "" : `${exchange}_`}${tail}`.replaceAll("_", "-");
}

/** What Node lacks is left out, with a warning: that only ever narrows the choice. `prefix` is for messages. */
export function negotiationOptions(
  prefix: string,
  { protocols, cipherSuites }: { readonly protocols?: readonly string[]; readonly cipherSuites?: readonly string[] },
  warn: (message: string) => void,
): SecureContextOptions {
  const known = getCiphers();
  const isKnown = (suite: string): boolean => known.includes(openSslName(suite).toLowerCase());
  const suites = cipherSuites?.filter(isKnown).map((suite) => openSslName(suite).toUpperCase());
  const unknown = [
    ...(protocols?.filter((name) => !VERSIONS.some((version) => version === name)) ?? []),
    ...(cipherSuites?.filter((suite) => !isKnown(suite)) ?? []),
  ];
  if (unknown.length > 0) warn(`${prefix}* names ${unknown.join(", ")}, which Zabra does not offer`);

  // Given no suite for a version, Node would use its own.
  const hasSuite = (version: SecureVersion): boolean =>
    suites?.some((suite) => isForTls13(suite) === (version === "TLSv1.3")) ?? true;
  const versions = VERSIONS.filter((version) => (protocols?.includes(version) ?? true) && hasSuite(version));
  if (versions.length === 0) {
    const keys = `${prefix}protocol, ${prefix}enabledProtocols and ${prefix}ciphersuites`;
    throw new SecurityError(`${keys} leave no cipher suite for ${VERSIONS.join(" or ")}.`);
  }
  return { minVersion: versions[0], maxVersion: versions.at(-1), ciphers: suites?.join(":") ?? FORWARD_SECRET };
}
