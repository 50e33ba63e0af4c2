/** The `ssl.*` and `ssl.quorum.*` settings. */
import { flag, integer, list, oneOf, path, text } from "./kinds.ts";
import type { Settings } from "./settings.ts";

export interface StoreConfig {
  readonly location: string;
  readonly password?: string;
  readonly passwordPath?: string;
}

export interface TlsConfig {
  /** Of its keys, for messages. */
  readonly prefix: "ssl." | "ssl.quorum.";
  readonly keyStore?: StoreConfig;
  readonly trustStore?: StoreConfig;
  readonly reload: boolean;
  /** Under Java's names, as are `cipherSuites`. */
  readonly protocols?: readonly string[];
  readonly cipherSuites?: readonly string[];
  readonly clientAuth: "need" | "want" | "none";
  readonly checksRevocation: boolean;
  /** A trusted certificate may issue others though it lacks CA:TRUE. */
  readonly allowsAnyAnchor: boolean;
  /** On the admin port, the peers' trust store vouches for identities in place of the clients'. */
  readonly namesAdminUsers: boolean;
  /** Whether a certificate must be for the host that was dialled, or that dialled in. */
  readonly checksServerHost: boolean;
  readonly checksClientHost: boolean;
  readonly allowsReverseDns: boolean;
  readonly handshakeTimeout: number;
}

const HANDSHAKE_TIMEOUT_MS = 10_000;
const ANY_ANCHOR = "jdk.security.allowNonCaAnchor";
const PEERS_NAME_USERS = "zabra.admin.identifyByQuorumTrustStore";

export function readTls(settings: Settings, prefix: TlsConfig["prefix"]): TlsConfig {
  const isForPeers = prefix === "ssl.quorum.";
  if (settings.get(`${prefix}ocsp`, flag(false))) {
    throw settings.refuse(`${prefix}ocsp`, `asks for a check that Zabra cannot make. Use ${prefix}crl instead.`);
  }
  if (settings.get(`${prefix}context.supplier.class`, text())) {
    throw settings.refuse(`${prefix}context.supplier.class`, "names a Java class. Use a key store and a trust store.");
  }
  // It chooses between Java's two TLS libraries.
  settings.get(`${prefix}sslProvider`, text());

  const [protocol = "TLS"] = settings.get(`${prefix}protocol`, list([]));
  const orAll = (names: string[]): string[] | undefined => (names.length > 0 ? names : undefined);
  const checksServerHost = settings.get(`${prefix}hostnameVerification`, flag(true));
  const timeout = settings.get(`${prefix}handshakeDetectionTimeoutMillis`, integer(0));
  const hasClientAuth = settings.get(`${prefix}clientAuth`, text("")) !== "";
  const tls: TlsConfig = {
    prefix,
    keyStore: readStore(settings, `${prefix}keyStore.`),
    trustStore: readStore(settings, `${prefix}trustStore.`),
    reload: settings.get(isForPeers ? "sslQuorumReloadCertFiles" : "client.certReload", flag(false)),
    protocols:
      orAll(settings.get(`${prefix}enabledProtocols`, list([]))) ?? (protocol === "TLS" ? undefined : [protocol]),
    cipherSuites: orAll(settings.get(`${prefix}ciphersuites`, list([]))),
    clientAuth: hasClientAuth ? settings.get(`${prefix}clientAuth`, oneOf("need", "want", "none")("need")) : "need",
    checksRevocation: settings.get(`${prefix}crl`, flag(false)),
    allowsAnyAnchor: settings.get(ANY_ANCHOR, flag(false)),
    namesAdminUsers: isForPeers && settings.get(PEERS_NAME_USERS, flag(false)),
    checksServerHost,
    checksClientHost: settings.get(`${prefix}clientHostnameVerification`, flag(isForPeers)) && checksServerHost,
    allowsReverseDns: settings.get(`${prefix}allowReverseDnsLookup`, flag(false)),
    handshakeTimeout: timeout > 0 ? timeout : HANDSHAKE_TIMEOUT_MS,
  };
  if (isForPeers && tls.allowsAnyAnchor)
    settings.warn(ANY_ANCHOR, "lets a pinned certificate issue others, in any name");
  if (tls.namesAdminUsers) settings.warn(PEERS_NAME_USERS, "lets the peers' authorities vouch for any x509 identity");
  return tls;
}

function readStore(settings: Settings, prefix: string): StoreConfig | undefined {
  // The content tells the format, so the type only has to be one that Zabra reads.
  if (settings.get(`${prefix}type`, text())) settings.get(`${prefix}type`, oneOf("PEM", "PKCS12", "JKS")());
  const location = settings.get(`${prefix}location`, path());
  const password = settings.get(`${prefix}password`, text());
  const passwordPath = settings.get(`${prefix}passwordPath`, path());
  return location === undefined ? undefined : { location, password, passwordPath };
}

/** `key` is the setting that turns this TLS on. A server never falls back on the public authorities. */
export function requireStores(settings: Settings, key: string, tls: TlsConfig): void {
  const { prefix } = tls;
  if (!tls.keyStore) throw settings.refuse(key, `needs ${prefix}keyStore.location, the server's key and certificate`);
  if (tls.trustStore) return;
  if (prefix === "ssl.quorum.") throw settings.refuse(key, `needs ${prefix}trustStore.location`);
  if (tls.clientAuth === "need")
    throw settings.refuse(key, `needs ${prefix}trustStore.location, or ${prefix}clientAuth=none`);
}
