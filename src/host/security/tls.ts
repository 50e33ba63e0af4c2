/** TLS on a connected socket, from either end. */
import type { X509Certificate } from "node:crypto";
import dns from "node:dns";
import { isIP, type Socket } from "node:net";
import { connect, type TLSSocket } from "node:tls";
import { isForHost } from "../../auth/host-names.ts";
import { TlsContext } from "../../auth/tls-context.ts";
import { chainOf } from "../../auth/trust.ts";
import { subjectName } from "../../auth/x509.ts";
import type { TlsConfig } from "../../config/tls.ts";
import type { Log } from "../../contracts/host.ts";
import { remoteAddressOf } from "../transport.ts";
import { peek } from "./handshakes.ts";
import { faultOf, type Handshake, HUNG_UP, TlsAcceptor, tlsFailure } from "./tls-acceptor.ts";

/** No frame of a client or a peer, and no four-letter word, starts with it. */
const TLS_HANDSHAKE_RECORD = 0x16;

export interface Secured {
  readonly socket: TLSSocket;
  /** The other end's, if it showed one. It is trusted, but its host has not been checked. */
  readonly certificate?: X509Certificate;
}

export async function startsWithTls(socket: Socket): Promise<boolean> {
  return (await peek(socket, 1))[0] === TLS_HANDSHAKE_RECORD;
}

function established(socket: TLSSocket): Promise<void> {
  return new Promise((resolve, reject) => {
    const hungUp = (): void => reject(new Error(HUNG_UP));
    // The listener for errors stays, to cover the time until a link has its own.
    socket.on("error", (error) => reject(tlsFailure(error)));
    socket.once("secureConnect", resolve).once("end", hungUp).once("close", hungUp);
  });
}

export class TlsEndpoint {
  private acceptor?: { readonly madeFrom: readonly unknown[]; readonly instance: TlsAcceptor };

  /** The handshake also takes the certificates that `guests` trusts, which `whyRefused` does not vouch for. */
  constructor(
    readonly config: TlsConfig,
    private readonly tls: TlsContext,
    private readonly guests?: TlsContext,
  ) {}

  static async open(config: TlsConfig, log: Log, guests?: TlsContext): Promise<TlsEndpoint> {
    return new TlsEndpoint(config, await TlsContext.open(config, log), guests);
  }

  get ownCertificate(): X509Certificate {
    return this.tls.certificate as X509Certificate;
  }

  async accept(plain: Socket): Promise<Secured> {
    return this.judge(await this.handshake(plain));
  }

  /** What it resolves with has yet to be judged. */
  handshake(plain: Socket): Promise<Handshake> {
    const contexts = this.guests ? [this.tls, this.guests] : [this.tls];
    const madeFrom = contexts.map(({ trust }) => trust);
    if (!this.acceptor?.madeFrom.every((trust, index) => trust === madeFrom[index])) {
      const { clientAuth, handshakeTimeout } = this.config;
      const ca = madeFrom.flatMap(({ anchors }) => anchors);
      const instance = new TlsAcceptor({
        ...this.tls.options,
        ca,
        // The caller's own limit comes first.
        handshakeTimeout: 2 * handshakeTimeout,
        requestCert: clientAuth !== "none" && ca.length > 0,
        // This tells a client without a certificate what it lacks. `judge` refuses it either way.
        rejectUnauthorized: clientAuth === "need" && !madeFrom.some(({ hasPins }) => hasPins),
      });
      this.acceptor = { madeFrom, instance };
    }
    return this.acceptor.instance.accept(plain);
  }

  /** Throws unless the trust store vouches for the other end, or that shows no certificate and need not. */
  judge(handshake: Handshake, isRequired = this.config.clientAuth === "need"): Secured {
    const { socket, chain } = handshake;
    if (chain.length === 0) {
      if (isRequired) throw new Error("it showed no certificate");
      return { socket };
    }
    // A name that cannot be read ends the handshake here, before a session depends on it.
    const name = subjectName(chain[0]);
    const why = this.whyRefused(handshake);
    if (why) throw new Error(`the trust store ${this.config.trustStore?.location} does not vouch for ${name}: ${why}`);
    return { socket, certificate: chain[0] };
  }

  whyRefused({ chain, fault }: Handshake): string | undefined {
    return this.tls.trust.whyRefused(chain, fault);
  }

  /** `isExempt` picks the certificates that need not be for the host. */
  async dial(plain: Socket, host: string, isExempt: (certificate: X509Certificate) => boolean): Promise<Secured> {
    const socket = connect({
      socket: plain,
      secureContext: this.tls.context,
      servername: isIP(host) ? undefined : host,
      // The checks follow here, where they can name the store and the host.
      rejectUnauthorized: false,
      checkServerIdentity: () => undefined,
    });
    await established(socket);
    const chain = chainOf(socket.getPeerCertificate(true));
    const certificate = this.judge({ socket, chain, fault: faultOf(socket) }, true).certificate as X509Certificate;
    const isRightHost = !this.config.checksServerHost || isForHost(certificate, host) || isExempt(certificate);
    if (!isRightHost && !(await this.isForAddress(certificate, socket))) throw this.wrongHost(certificate, host);
    return { socket, certificate };
  }

  /** Whoever owns an address chooses its PTR name, so that counts only where the operator allows it. */
  async isForAddress(certificate: X509Certificate, socket: Socket): Promise<boolean> {
    return isForHost(certificate, remoteAddressOf(socket)) || (await this.isForReverseName(certificate, socket));
  }

  async isForReverseName(certificate: X509Certificate, socket: Socket): Promise<boolean> {
    if (!this.config.allowsReverseDns) return false;
    const found = await dns.promises.lookupService(remoteAddressOf(socket), 0).catch(() => undefined);
    return found !== undefined && isForHost(certificate, found.hostname);
  }

  wrongHost(certificate: X509Certificate, host: string): Error {
    const names = certificate.subjectAltName ?? subjectName(certificate);
    return new Error(
      `its certificate is for ${names}, not for ${host} (see ${this.config.prefix}hostnameVerification)`,
    );
  }

  close(): void {
    this.tls.close();
    this.guests?.close();
  }
}
