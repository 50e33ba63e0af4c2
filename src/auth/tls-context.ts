import { constants, type X509Certificate } from "node:crypto";
import { unwatchFile, watchFile } from "node:fs";
import { createSecureContext, type SecureContext, type SecureContextOptions } from "node:tls";
import type { Log } from "../contracts/host.ts";
import { SecurityError } from "./files.ts";
import { fetchRevocationLists, listsInPem } from "./revocation.ts";
import type { RevocationList } from "./revocation-list.ts";
import { type KeyStore, loadKeyStore, loadTrustStore, type Stores, type TrustStore } from "./stores.ts";
import { negotiationOptions } from "./tls-names.ts";
import { Trust } from "./trust.ts";

export interface TlsSetup extends Stores {
  /** Of the settings, for messages. */
  readonly prefix: string;
  readonly protocols?: readonly string[];
  readonly cipherSuites?: readonly string[];
  readonly checksRevocation: boolean;
  readonly allowsAnyAnchor?: boolean;
  readonly reload: boolean;
  /** It serves to judge certificates, and needs no key. */
  readonly onlyTrusts?: boolean;
}

/** Files are polled, since that also sees a link that is pointed elsewhere, as Kubernetes does with secrets. */
const FILE_CHECK_MS = 1000;
const REVOCATION_CHECK_MS = 60_000;

/** A server's key, trust and revocation lists, kept current. After a renewal that fails, the last good ones stay. */
export class TlsContext {
  context!: SecureContext;
  /** What `context` was made from. */
  options!: SecureContextOptions;
  trust!: Trust;
  private stores!: { readonly own?: KeyStore; readonly trust?: TrustStore };
  private readonly negotiation: SecureContextOptions;
  private renewal = Promise.resolve();
  private timer?: NodeJS.Timeout;

  private constructor(
    private readonly setup: TlsSetup,
    private readonly log: Log,
  ) {
    this.negotiation = negotiationOptions(setup.prefix, setup, (message) => log.warn(message));
  }

  static async open(setup: TlsSetup, log: Log): Promise<TlsContext> {
    const tls = new TlsContext(setup, log);
    for (const file of tls.watchedFiles) watchFile(file, { interval: FILE_CHECK_MS, persistent: false }, tls.reload);
    const first = tls.load();
    tls.renewal = first.catch(() => tls.close());
    await first;
    if (setup.checksRevocation)
      tls.timer = setInterval(() => tls.renew(() => tls.build(tls.stores)), REVOCATION_CHECK_MS).unref();
    return tls;
  }

  get certificate(): X509Certificate | undefined {
    return this.stores.own?.chain[0];
  }

  close(): void {
    clearInterval(this.timer);
    for (const file of this.watchedFiles) unwatchFile(file, this.reload);
  }

  private get watchedFiles(): Set<string> {
    const stores = this.setup.reload ? [this.setup.keyStore, this.setup.trustStore] : [];
    return new Set(
      stores.flatMap((store) => [store?.location, store?.passwordPath].filter((file) => file !== undefined)),
    );
  }

  private readonly reload = (): void =>
    this.renew(async () => {
      await this.load();
      const expiry = this.certificate ? ` The certificate lasts until ${this.certificate.validTo}.` : "";
      this.log.info(`Reloaded the ${this.setup.prefix}* stores.${expiry}`);
    });

  private renew(task: () => Promise<void>): void {
    this.renewal = this.renewal
      .then(task)
      .catch((error) =>
        this.log.error(`${error.message} What was loaded before stays in use.`, { event: "tls_reload_failed" }),
      );
  }

  private async load(): Promise<void> {
    const { keyStore, trustStore, prefix } = this.setup;
    if (!keyStore && !this.setup.onlyTrusts) throw new SecurityError(`TLS needs ${prefix}keyStore.location.`);
    await this.build({
      own: keyStore && (await loadKeyStore(keyStore)),
      trust: trustStore && (await loadTrustStore(trustStore)),
    });
  }

  private async build(stores: TlsContext["stores"]): Promise<void> {
    const { own, trust: trusted } = stores;
    const { checksRevocation, allowsAnyAnchor } = this.setup;
    const lists = checksRevocation && trusted ? await this.revocationLists(own, trusted) : undefined;
    const trust = new Trust(trusted?.certificates ?? [], { lists, allowsAnyAnchor });
    const options: SecureContextOptions = {
      ...this.negotiation,
      key: own?.key,
      cert: own?.cert,
      // An empty list keeps out the public authorities, which Node trusts by default.
      ca: trust.anchors,
      dhparam: "auto",
      honorCipherOrder: true,
      // A resumed session would skip the checks of a certificate that has since expired or been revoked.
      secureOptions: constants.SSL_OP_NO_TICKET | constants.SSL_OP_NO_RENEGOTIATION,
    };
    try {
      this.context = createSecureContext(options);
    } catch (error) {
      const files = [this.setup.keyStore, this.setup.trustStore].flatMap((store) => store?.location ?? []);
      throw new SecurityError(`Cannot set up TLS from ${files.join(" and ")}: ${(error as Error).message}.`);
    }
    this.options = options;
    this.trust = trust;
    this.stores = stores;
  }

  private async revocationLists(own: KeyStore | undefined, trust: TrustStore): Promise<RevocationList[]> {
    const { prefix, keyStore, trustStore } = this.setup;
    try {
      if (trust.revocationLists.length > 0) return trust.revocationLists.flatMap(listsInPem);
    } catch (error) {
      throw new SecurityError(`Cannot use a revocation list in ${trustStore?.location}: ${(error as Error).message}.`);
    }
    const lists = await fetchRevocationLists([...(own?.chain ?? []), ...trust.certificates]);
    if (lists.length > 0) return lists;
    throw new SecurityError(
      `${prefix}crl is on, but ${trustStore?.location} holds no revocation list, and no certificate in it or in ` +
        `${keyStore?.location} names one at an http, https or file address.`,
    );
  }
}
