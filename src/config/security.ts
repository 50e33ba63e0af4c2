/** Who may connect, and how they prove it. It holds passwords: show none of it. */

import { getHashes } from "node:crypto";
import { resolve } from "node:path";
import type { Address } from "../contracts/membership.ts";
import type { Identity } from "../protocol/records.ts";
import { flag, host, type Kind, list, only, path, port, refusal, text, uncommented } from "./kinds.ts";
import type { Settings } from "./settings.ts";
import { readTls, requireStores, type TlsConfig } from "./tls.ts";

const BUILT_IN_PROVIDERS = {
  SASLAuthenticationProvider: "sasl",
  X509AuthenticationProvider: "x509",
  EnsembleAuthenticationProvider: "ensemble",
  DigestAuthenticationProvider: "digest",
  IPAuthenticationProvider: "ip",
} as const;
const PROVIDER_PACKAGE = "org.apache.zookeeper.server.auth.";

export interface SaslConfig {
  readonly jaasFile?: string;
  /** The values of `${name}` in it. */
  readonly jaasProperties: ReadonlyMap<string, string>;
  /** Set where the operator has named the section for clients. */
  readonly section?: string;
  readonly krb5File?: string;
  readonly naming: { readonly rules: string; readonly removeHost: boolean; readonly removeRealm: boolean };
  readonly superUsers: readonly string[];
  readonly superPassword?: string;
  readonly everyone?: string;
  readonly allowFailed: boolean;
}

export interface PeerSaslConfig {
  readonly dialsWithLogin: boolean;
  readonly requiresLogin: boolean;
  readonly learnerSection: string;
  readonly serverSection: string;
  readonly servicePrincipal: string;
}

export interface SecurityConfig {
  readonly skipAcl: boolean;
  readonly superDigest?: string;
  readonly operators: readonly Identity[];
  readonly digestEnabled: boolean;
  readonly digestAlgorithm: string;
  /** The built-in schemes that are on beside `ip` and `digest`. */
  readonly schemes: readonly string[];
  readonly providerModules: readonly string[];
  readonly requiredSchemes: readonly string[];
  readonly ensembleNames: readonly string[];
  readonly x509SuperUser?: string;
  /** The scheme that names the holder of a client certificate. */
  readonly certificateScheme: string;
  readonly sasl: SaslConfig;

  readonly secureClient?: Address;
  /** The plain client port takes TLS too. */
  readonly clientPortUnification: boolean;
  readonly clientTls: TlsConfig;

  readonly sslQuorum: boolean;
  /** The peer ports take both plain and TLS connections. */
  readonly portUnification: boolean;
  /** The admin server uses it too. */
  readonly quorumTls: TlsConfig;
  readonly peerSasl?: PeerSaslConfig;
}

/** Java's names, such as SHA-256 and SHA3-256, become Node's. */
const hashName: Kind<string> = (entry) => {
  if (!entry) return "sha1";
  const name = uncommented(entry)
    .toLowerCase()
    .replace(/^sha-?1?$/, "sha1")
    .replace(/^sha-/, "sha")
    .replace("/", "-");
  if (getHashes().includes(name)) return name;
  throw refusal(entry, `names no hash that Zabra has: "${entry.value}". Use SHA1, SHA-256 or SHA3-256.`);
};

/** Java also takes a `file:` URL, and a second `=` that means "only this file". */
const javaFile: Kind<string | undefined> = (entry, warn) =>
  path()(entry && { ...entry, value: entry.value.replace(/^=?(file:(\/\/)?)?/, "") }, warn);

/** `standalone` servers have no peers, and ignore the settings for them. */
const DIGEST_ID = /^[^:]*:[A-Za-z\d+/]{22,}=*$/;

export function readSecurity(settings: Settings, standalone: boolean): SecurityConfig {
  const keys = settings.read({
    skipACL: only("yes"),
    "DigestAuthenticationProvider.superDigest": text(),
    "DigestAuthenticationProvider.enabled": flag(true),
    "DigestAuthenticationProvider.digestAlg": hashName,
    "X509AuthenticationProvider.superUser": text(),
    ensembleAuthName: text(""),
    secureClientPort: port(),
    secureClientPortAddress: host(),
    "client.portUnification": flag(false),
    "ssl.authProvider": text("x509"),
    sslQuorum: flag(false),
    portUnification: flag(false),
    // ZooKeeper drops some checks in this mode. Zabra makes them either way.
    "fips-mode": flag(true),
  });
  const { secureClientPort, secureClientPortAddress, "ssl.authProvider": certificateScheme } = keys;
  if (secureClientPortAddress !== undefined && secureClientPort === undefined) {
    throw settings.refuse("secureClientPortAddress", "is set, but secureClientPort is not");
  }
  const clientTls = readTls(settings, "ssl.");
  const quorumTls = readTls(settings, "ssl.quorum.");
  const takesTlsClients = secureClientPort !== undefined || keys["client.portUnification"];
  if (takesTlsClients) {
    requireStores(settings, secureClientPort === undefined ? "client.portUnification" : "secureClientPort", clientTls);
  }
  const sslQuorum = keys.sslQuorum && !standalone;
  const portUnification = keys.portUnification && !standalone;
  if (sslQuorum || portUnification) requireStores(settings, sslQuorum ? "sslQuorum" : "portUnification", quorumTls);

  const { schemes, modules } = readProviders(settings);
  if (takesTlsClients && certificateScheme === "x509") schemes.push("x509");
  const sasl = readSasl(settings);
  const peerSasl = readPeerSasl(settings);
  if (peerSasl && !standalone && !sasl.jaasFile) {
    throw settings.refuse(
      "quorum.auth.enableSasl",
      "needs a JAAS file. Name it with -Djava.security.auth.login.config.",
    );
  }

  return {
    skipAcl: keys.skipACL,
    superDigest: readSuperDigest(settings, keys["DigestAuthenticationProvider.superDigest"]),
    operators: readOperators(settings),
    digestEnabled: keys["DigestAuthenticationProvider.enabled"] || schemes.includes("digest"),
    digestAlgorithm: keys["DigestAuthenticationProvider.digestAlg"],
    schemes: [...new Set(schemes)].filter((scheme) => scheme !== "digest" && scheme !== "ip"),
    providerModules: modules,
    requiredSchemes: readRequiredSchemes(settings),
    ensembleNames: keys.ensembleAuthName.split(",").flatMap((name) => name.trim() || []),
    x509SuperUser: keys["X509AuthenticationProvider.superUser"] || undefined,
    certificateScheme,
    sasl,
    secureClient:
      secureClientPort === undefined
        ? undefined
        : { host: secureClientPortAddress ?? "0.0.0.0", port: secureClientPort },
    clientPortUnification: keys["client.portUnification"],
    clientTls,
    sslQuorum,
    portUnification,
    quorumTls,
    peerSasl: standalone ? undefined : peerSasl,
  };
}

/** No message quotes a value, since it may hold a password by mistake. */
function readOperators(settings: Settings): Identity[] {
  return [...settings.family("zabra.operator.")].map(([label, value]) => {
    const [scheme, id = ""] = value
      .replace(/\s+#.*/, "")
      .trim()
      .split(/:(.*)/s);
    const refuse = (reason: string): Error => settings.refuse(`zabra.operator.${label}`, reason);
    if (scheme === "world" || scheme === "auth") throw refuse("must name somebody, and cannot be world or auth");
    if (!scheme || !id) throw refuse("must be scheme:id as in an ACL, such as sasl:alice or ip:10.0.0.5");
    if (scheme === "digest" && !DIGEST_ID.test(id)) throw refuse("must be digest:user:base64(hash), with no password");
    return { scheme, id };
  });
}

function readSuperDigest(settings: Settings, value: string | undefined): string | undefined {
  if (value && !DIGEST_ID.test(value)) {
    settings.warn("DigestAuthenticationProvider.superDigest", "is not user:base64(hash), so no login matches it");
  }
  return value || undefined;
}

function readProviders(settings: Settings): { schemes: string[]; modules: string[] } {
  const schemes: string[] = [];
  const modules: string[] = [];
  for (const [suffix, value] of settings.family("authProvider.")) {
    const name = value.replace(/\s+#.*/, "");
    const builtIn = Object.entries(BUILT_IN_PROVIDERS).find(([className]) => name === PROVIDER_PACKAGE + className);
    if (builtIn) schemes.push(builtIn[1]);
    else if (/\.[cm]?js$/.test(name)) modules.push(resolve(name));
    else {
      const known = `Zabra has ${PROVIDER_PACKAGE}{${Object.keys(BUILT_IN_PROVIDERS).join(", ")}}`;
      const remedy = "A provider of your own is the path of a JavaScript module.";
      throw settings.refuse(
        `authProvider.${suffix}`,
        `names "${name}", a class that Zabra cannot run. ${known}. ${remedy}`,
      );
    }
  }
  return { schemes, modules };
}

function readRequiredSchemes(settings: Settings): readonly string[] {
  const keys = settings.read({
    sessionRequireClientSASLAuth: flag(false),
    "enforce.auth.enabled": flag(false),
    "enforce.auth.schemes": list([]),
  });
  if (keys.sessionRequireClientSASLAuth) return ["sasl"];
  const { "enforce.auth.enabled": isEnforced, "enforce.auth.schemes": schemes } = keys;
  if (isEnforced && schemes.length === 0) throw settings.refuse("enforce.auth.enabled", "needs enforce.auth.schemes");
  if (!isEnforced && schemes.length > 0)
    settings.warn("enforce.auth.schemes", "has no effect without enforce.auth.enabled=true");
  return isEnforced ? schemes : [];
}

function readSasl(settings: Settings): SaslConfig {
  const keys = settings.read({
    "java.security.auth.login.config": javaFile,
    "java.security.krb5.conf": javaFile,
    "sasl.serverconfig": text(),
    "security.auth_to_local": text("DEFAULT"),
    "kerberos.removeHostFromPrincipal": flag(false),
    "kerberos.removeRealmFromPrincipal": flag(false),
    superUser: text(""),
    "SASLAuthenticationProvider.superPassword": text(),
    letAnySaslUserDoX: text(),
    allowSaslFailedClients: flag(false),
  });
  const jaasFile = keys["java.security.auth.login.config"];
  return {
    jaasFile,
    jaasProperties: jaasFile ? settings.all() : new Map(),
    section: keys["sasl.serverconfig"],
    krb5File: keys["java.security.krb5.conf"],
    naming: {
      rules: keys["security.auth_to_local"],
      removeHost: keys["kerberos.removeHostFromPrincipal"],
      removeRealm: keys["kerberos.removeRealmFromPrincipal"],
    },
    superUsers: [keys.superUser, ...settings.family("superUser.").values()].filter((user) => user !== ""),
    superPassword: keys["SASLAuthenticationProvider.superPassword"] || undefined,
    everyone: keys.letAnySaslUserDoX,
    allowFailed: keys.allowSaslFailedClients,
  };
}

function readPeerSasl(settings: Settings): PeerSaslConfig | undefined {
  const steps = ["quorum.auth.enableSasl", "quorum.auth.learnerRequireSasl", "quorum.auth.serverRequireSasl"];
  const taken = steps.map((key) => settings.get(key, flag(false)));
  const early = taken.findIndex((isOn, index) => isOn && taken[index - 1] === false);
  if (early !== -1) throw settings.refuse(steps[early], `needs ${steps[early - 1]}=true`);
  const [isEnabled, dialsWithLogin, requiresLogin] = taken;
  const config = {
    dialsWithLogin,
    requiresLogin,
    learnerSection: settings.get("quorum.auth.learner.saslLoginContext", text("QuorumLearner")),
    serverSection: settings.get("quorum.auth.server.saslLoginContext", text("QuorumServer")),
    servicePrincipal: settings.get("quorum.auth.kerberos.servicePrincipal", text("zkquorum/localhost")),
  };
  return isEnabled ? config : undefined;
}
