/** The server's side of TLS handshakes. Only a `tls.Server` tells, through public members, what OpenSSL made of a chain. */
import type { X509Certificate } from "node:crypto";
import type { Socket } from "node:net";
import { createServer, type Server, type TLSSocket, type TlsOptions } from "node:tls";
import { chainOf } from "../../auth/trust.ts";

export interface Handshake {
  readonly socket: TLSSocket;
  readonly chain: readonly X509Certificate[];
  /** Why OpenSSL does not trust the chain. */
  readonly fault?: string;
}

interface Pending {
  resolve(handshake: Handshake): void;
  reject(error: Error): void;
  chain?: readonly X509Certificate[];
}

export const HUNG_UP = "the other end hung up during the TLS handshake";

export const tlsFailure = (error: Error & { reason?: string }): Error =>
  new Error(`TLS failed: ${error.reason ?? error.message}`);

/** Node gives only a code, such as CERT_HAS_EXPIRED. */
export function faultOf({ authorized, authorizationError }: TLSSocket): string | undefined {
  if (authorized) return undefined;
  const words = String(authorizationError).toLowerCase().replaceAll("_", " ");
  return words.replace(/\bcert\b/, "certificate").replace(/(depth zero )?self signed/, "self-signed");
}

/** A TLS socket and the plain one beneath it have only their ends in common. */
const endsOf = (socket: Socket): string =>
  [socket.remoteAddress, socket.remotePort, socket.localAddress, socket.localPort].join(" ");

export class TlsAcceptor {
  private readonly server: Server;
  private readonly pending = new Map<string, Pending>();
  private readonly started = new WeakMap<TLSSocket, Pending>();

  /** The server never listens: it is handed connections. */
  constructor(options: TlsOptions) {
    this.server = createServer(options);
    // Node closes a socket that it does not trust before it shows it. Its first key is the one chance to learn who it is.
    this.server.on("keylog", (_key, socket: TLSSocket) => this.follow(socket));
    this.server.on("secureConnection", (socket: TLSSocket) => {
      // This covers the time until a link has a listener of its own.
      socket.on("error", () => {});
      const pending = this.started.get(socket);
      if (pending?.chain) pending.resolve({ socket, chain: pending.chain, fault: faultOf(socket) });
      else socket.destroy();
    });
    this.server.on("tlsClientError", (error: NodeJS.ErrnoException, socket: TLSSocket) => {
      const pending = this.started.get(socket) ?? this.pending.get(endsOf(socket));
      if (pending?.chain && socket.authorizationError) {
        pending.resolve({ socket, chain: pending.chain, fault: faultOf(socket) });
      } else pending?.reject(error.code === "ECONNRESET" ? new Error(HUNG_UP) : tlsFailure(error));
      socket.destroy();
    });
  }

  async accept(plain: Socket): Promise<Handshake> {
    const ends = endsOf(plain);
    if (plain.destroyed || plain.remotePort === undefined) throw new Error(HUNG_UP);
    const { allowHalfOpen } = plain;
    const entry = {} as Pending;
    try {
      const handshake = await new Promise<Handshake>((resolve, reject) => {
        this.pending.set(ends, Object.assign(entry, { resolve, reject }));
        // The TLS socket closes a moment later, and may know more.
        plain.once("close", () => setImmediate(() => reject(new Error(HUNG_UP))));
        // An end that hangs up in the middle must close the socket.
        plain.allowHalfOpen = false;
        this.server.emit("connection", plain);
      });
      handshake.socket.allowHalfOpen = allowHalfOpen;
      return handshake;
    } finally {
      if (this.pending.get(ends) === entry) this.pending.delete(ends);
    }
  }

  private follow(socket: TLSSocket): void {
    const pending = this.pending.get(endsOf(socket));
    if (!pending || this.started.has(socket)) return;
    this.started.set(socket, pending);
    socket.prependOnceListener("secure", () => {
      try {
        pending.chain = chainOf(socket.getPeerCertificate(true));
      } catch (error) {
        pending.reject(tlsFailure(error as Error));
      }
    });
  }
}
