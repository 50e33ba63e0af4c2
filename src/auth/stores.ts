/** Key and trust stores, as options for Node's TLS. */
import type { X509Certificate } from "node:crypto";
import type { ConnectionOptions, DetailedPeerCertificate } from "node:tls";
import { loadBytes, loadPassword, SecurityError } from "./files.ts";
import { checkServerIdentity } from "./host-names.ts";
import type { StoreContents } from "./store-contents.ts";
import { parseStore } from "./store-formats.ts";
import { chainOf, Trust } from "./trust.ts";
import { whyNotCurrent } from "./x509.ts";

export interface StoreFile {
  readonly location: string;
  readonly password?: string;
  /** It overrules `password`. */
  readonly passwordPath?: string;
}

export interface KeyStore {
  readonly key: string;
  readonly cert: string;
  /** The key's own certificate comes first. */
  readonly chain: readonly X509Certificate[];
}

export interface TrustStore {
  readonly certificates: readonly X509Certificate[];
  readonly revocationLists: readonly string[];
}

async function load<T>(file: StoreFile, what: string, pick: (contents: StoreContents) => T | Promise<T>): Promise<T> {
  const bytes = await loadBytes(file.location, what);
  const password = file.passwordPath ? await loadPassword(file.passwordPath) : (file.password ?? "");
  try {
    return await pick(await parseStore(bytes, password));
  } catch (error) {
    throw new SecurityError(`Cannot use the ${what} ${file.location}: ${(error as Error).message}.`);
  }
}

function ownChain(own: X509Certificate, others: readonly X509Certificate[]): X509Certificate[] {
  const chain = [own];
  for (let last = own; last.subject !== last.issuer; ) {
    const issuer = others.find((other) => !chain.includes(other) && last.checkIssued(other) && !whyNotCurrent(other));
    if (!issuer) break;
    chain.push(issuer);
    last = issuer;
  }
  return chain;
}

/** Takes the first key that has a current certificate. */
export function loadKeyStore(file: StoreFile): Promise<KeyStore> {
  return load(file, "key store", async ({ keys: decryptKeys, certificates }) => {
    const keys = await decryptKeys();
    if (keys.length === 0) throw new Error("it holds no private key");
    const pairs = keys.flatMap((key) =>
      certificates.filter((own) => own.checkPrivateKey(key)).map((own) => ({ key, own })),
    );
    if (pairs.length === 0) throw new Error("it holds no certificate for its key");
    const current = pairs.find(({ own }) => !whyNotCurrent(own));
    if (!current) throw new Error(whyNotCurrent(pairs[0].own));
    const chain = ownChain(current.own, certificates);
    return { key: current.key.export({ type: "pkcs8", format: "pem" }).toString(), cert: chain.join(""), chain };
  });
}

export function loadTrustStore(file: StoreFile): Promise<TrustStore> {
  return load(file, "trust store", ({ trusted, revocationLists }) => {
    if (trusted.length === 0) throw new Error("it holds no trusted certificate");
    if (trusted.every(whyNotCurrent)) throw new Error(whyNotCurrent(trusted[0]));
    return { certificates: trusted, revocationLists };
  });
}

export interface Stores {
  readonly keyStore?: StoreFile;
  readonly trustStore?: StoreFile;
}

/** Reads stores in the PEM, PKCS12 or JKS format into options for TLS. As in Java, any certificate may be trusted. */
export async function readStores(
  { keyStore, trustStore }: Stores,
  { checksHost = true } = {},
): Promise<ConnectionOptions> {
  const own = keyStore && (await loadKeyStore(keyStore));
  const trusted = trustStore && (await loadTrustStore(trustStore)).certificates;
  const trust = trusted && new Trust(trusted);
  return {
    key: own?.key,
    cert: own?.cert,
    ca: trusted?.map(String),
    allowPartialTrustChain: true,
    checkServerIdentity(host, shown) {
      const why = trust?.whyRefused(chainOf(shown as DetailedPeerCertificate));
      if (!why) return checksHost ? checkServerIdentity(host, shown) : undefined;
      return new Error(`the trust store ${trustStore?.location} does not vouch for the server: ${why}`);
    },
  };
}
