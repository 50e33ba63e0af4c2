import type { Socket } from "node:net";
import { setImmediate } from "node:timers/promises";
import type { Config } from "../../config/config.ts";
import type { Log } from "../../contracts/host.ts";
import { type AdmittedClient, remoteAddressOf } from "../transport.ts";
import { Handshakes } from "./handshakes.ts";
import { type Secured, startsWithTls, TlsEndpoint } from "./tls.ts";

/** TLS on the client ports. SASL comes later, as requests within the session. */
export class ClientGate {
  private readonly handshakes: Handshakes;
  private lastTurn: Promise<void> = Promise.resolve();

  protected constructor(
    protected readonly tls: TlsEndpoint,
    config: Config,
  ) {
    this.handshakes = new Handshakes(tls.config.handshakeTimeout, config.replica.maxClientCnxns);
  }

  static async open(config: Config, log: Log): Promise<ClientGate> {
    return new ClientGate(await TlsEndpoint.open(config.security.clientTls, log), config);
  }

  accept(plain: Socket, requiresTls: boolean): Promise<AdmittedClient> {
    const address = remoteAddressOf(plain);
    return this.handshakes.limit(plain, async () => {
      if (!(await startsWithTls(plain))) {
        if (requiresTls) throw new Error("it does not speak TLS");
        return { socket: plain, peer: { address } };
      }
      await this.ownTurn();
      const { socket, certificate } = await this.secure(plain);
      return { socket, peer: { address, secure: true, certificate } };
    });
  }

  close(): void {
    this.tls.close();
  }

  protected async secure(plain: Socket): Promise<Secured> {
    const { socket, certificate } = await this.tls.accept(plain);
    if (certificate && this.tls.config.checksClientHost && !(await this.tls.isForAddress(certificate, socket))) {
      throw this.tls.wrongHost(certificate, remoteAddressOf(plain));
    }
    return { socket, certificate };
  }

  /** A handshake takes milliseconds of CPU. One begins in each turn, so that a herd cannot starve established sessions. */
  private ownTurn(): Promise<void> {
    this.lastTurn = this.lastTurn.then(() => setImmediate());
    return this.lastTurn;
  }
}
