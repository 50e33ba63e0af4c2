/** Settings that bear on safety. A slip in spelling is forgiven elsewhere, but it never makes a server less safe. */
import type { Entry } from "./entries.ts";
import { uncommented } from "./kinds.ts";
import type { Settings } from "./settings.ts";

interface Switch {
  readonly key: string;
  /** The value that gives safety up. */
  readonly value: string;
  /** ZooKeeper compares this value letter for letter. It takes the others in any case. */
  readonly exact?: boolean;
  /** ZooKeeper has no Java property for it. */
  readonly fileOnly?: boolean;
  /** It ends the warning of each start. */
  readonly cost: string;
}

const SWITCHES: readonly Switch[] = [
  { key: "forceSync", value: "no", exact: true, cost: "a power cut can lose acknowledged writes" },
  { key: "skipACL", value: "yes", exact: true, cost: "every client may read and change every node" },
  { key: "allowSaslFailedClients", value: "true", cost: "a client whose login fails stays connected" },
  { key: "kerberos.removeHostFromPrincipal", value: "true", exact: true, cost: "a name is one id on all hosts" },
  { key: "kerberos.removeRealmFromPrincipal", value: "true", exact: true, cost: "a name is one id in all realms" },
  { key: "snapshot.trust.empty", value: "true", cost: "ZooKeeper's log is taken over even if its snapshots are lost" },
  { key: "readonlymode.enabled", value: "true", cost: "a server without a quorum serves stale reads" },
  { key: "client.portUnification", value: "true", cost: "the client port takes clients without TLS too" },
  { key: "portUnification", value: "true", fileOnly: true, cost: "the peer ports take servers without TLS too" },
  { key: "zabra.admin.openSnapshots", value: "true", cost: "an open root lets anyone fetch all values and passwords" },
  { key: "zabra.aloneMayReturn", value: "true", cost: "data that was run alone may overwrite its ensemble's" },
  { key: "zabra.zooKeeperPasswords", value: "true", cost: "whoever knows a session's id can take the session over" },
  { key: "ssl.quorum.clientHostnameVerification", value: "false", cost: "a server may dial in under another's name" },
  ...["ssl.", "ssl.quorum."].flatMap((prefix) => [
    { key: `${prefix}hostnameVerification`, value: "false", cost: "a certificate counts for any host" },
    { key: `${prefix}allowReverseDnsLookup`, value: "true", cost: "whoever controls reverse DNS can name a host" },
    { key: `${prefix}clientAuth`, value: "none", cost: "nobody is asked for a certificate" },
    { key: `${prefix}clientAuth`, value: "want", cost: "a caller without a certificate gets in" },
  ]),
];

/** Any value of these grants something, or changes who is who. */
const GRANTS = `
  4lw.commands.whitelist DigestAuthenticationProvider.superDigest X509AuthenticationProvider.superUser superUser
  SASLAuthenticationProvider.superPassword letAnySaslUserDoX security.auth_to_local`
  .trim()
  .split(/\s+/);

/** These protect. Another spelling of one counts, but never overrules the right spelling. */
const PROTECTIONS = `
  sessionRequireClientSASLAuth enforce.auth.enabled enforce.auth.schemes DigestAuthenticationProvider.enabled
  sslQuorum ssl.crl ssl.quorum.crl ssl.clientHostnameVerification quorum.auth.enableSasl quorum.auth.learnerRequireSasl
  quorum.auth.serverRequireSasl audit.enable enforceQuota datadir.autocreate java.net.preferIPv4Stack
  clientPortAddress secureClientPortAddress metricsProvider.httpHost admin.serverAddress admin.enableServer
  admin.forceHttps admin.needClientAuth admin.snapshot.enabled`
  .trim()
  .split(/\s+/);

const WITHOUT_WARNING_HERE: readonly Omit<Switch, "cost">[] = [
  // It opens the peer ports, which need no login by default, but containers often need it.
  { key: "quorumListenOnAllIPs", value: "true", fileOnly: true },
  // The reader of the TLS settings warns of these.
  { key: "jdk.security.allowNonCaAnchor", value: "true" },
  { key: "zabra.admin.identifyByQuorumTrustStore", value: "true" },
];

const sameLetters = (one: string, other: string): boolean => one.toLowerCase() === other.toLowerCase();

/** Leaves out the entries that ZooKeeper would pass over, where acting on them would give up safety. */
export function withoutNearMisses(entries: readonly Entry[]): { kept: Entry[]; warnings: string[] } {
  const warnings: string[] = [];
  const keys = new Set(entries.map(({ key }) => key));
  const kept = entries.filter((entry) => {
    const remedy = remedyFor(entry, keys);
    if (remedy)
      warnings.push(`${entry.origin}: ${entry.key} has no effect as written, here or in ZooKeeper. ${remedy}`);
    return remedy === undefined;
  });
  return { kept, warnings };
}

function remedyFor(entry: Entry, keys: ReadonlySet<string>): string | undefined {
  const isMisspelt = (key: string): boolean => entry.key !== key || entry.tidied === true;
  const thrown: Omit<Switch, "cost"> | undefined = [...SWITCHES, ...WITHOUT_WARNING_HERE].find(
    ({ key, value }) => sameLetters(key, entry.key) && sameLetters(value, uncommented(entry)),
  );
  if (thrown) {
    const { key, value, exact, fileOnly } = thrown;
    const hasValue = exact ? entry.value === value : sameLetters(entry.value, value);
    if (!isMisspelt(key) && hasValue && !(fileOnly && entry.prefixed)) return undefined;
    return `If it is meant, write exactly ${key}=${value}${fileOnly ? " in zoo.cfg" : ""}.`;
  }
  const name = entry.key.replace(/^(superUser)\..*/is, "$1");
  const grant = GRANTS.find((key) => sameLetters(key, name));
  const spelt = grant && grant + entry.key.slice(name.length);
  if (spelt && isMisspelt(spelt)) return `If it is meant, write exactly ${spelt}, with no hidden characters.`;
  const protection = PROTECTIONS.find((key) => sameLetters(key, entry.key));
  return protection && protection !== entry.key && keys.has(protection) ? `${protection} is set too.` : undefined;
}

/** Call it once the settings have been read. */
export function warnOfSwitches(settings: Settings): void {
  for (const { key, value, cost } of SWITCHES) {
    if (sameLetters(settings.entry(key)?.value ?? "", value)) settings.warn(key, `is ${value}: ${cost}`);
  }
  if (settings.has("letAnySaslUserDoX")) settings.warn("letAnySaslUserDoX", "makes one sasl id stand for every login");
}
