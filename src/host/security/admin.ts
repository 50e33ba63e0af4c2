import type { X509Certificate } from "node:crypto";
import type { Socket } from "node:net";
import { TlsContext } from "../../auth/tls-context.ts";
import type { Config } from "../../config/config.ts";
import type { Log } from "../../contracts/host.ts";
import { ClientGate } from "./clients.ts";
import { type Secured, TlsEndpoint } from "./tls.ts";
import type { Handshake } from "./tls-acceptor.ts";

/**
 * HTTPS on the admin port. As in ZooKeeper it has the peers' stores, but a certificate names its holder only if the
 * client port would take it.
 */
export class AdminGate extends ClientGate {
  private constructor(
    tls: TlsEndpoint,
    config: Config,
    /** Whose trust store vouches for identities. */
    private readonly users?: TlsEndpoint,
  ) {
    super(tls, config);
  }

  static override async open(config: Config, log: Log): Promise<AdminGate> {
    const { quorumTls, clientTls } = config.security;
    const clientAuth = config.admin.needClientAuth ? "need" : "want";
    const setup = { ...quorumTls, clientAuth, checksClientHost: false } as const;
    if (quorumTls.namesAdminUsers) {
      const tls = await TlsEndpoint.open(setup, log);
      return new AdminGate(tls, config, tls);
    }
    const namesUsers = clientTls.trustStore !== undefined && clientTls.clientAuth !== "none";
    const users = namesUsers ? await TlsContext.open({ ...clientTls, onlyTrusts: true }, log) : undefined;
    try {
      return new AdminGate(
        await TlsEndpoint.open(setup, log, users),
        config,
        users && new TlsEndpoint(clientTls, users),
      );
    } catch (error) {
      users?.close();
      throw error;
    }
  }

  protected override async secure(plain: Socket): Promise<Secured> {
    const handshake = await this.tls.handshake(plain);
    const certificate = await this.userIn(handshake);
    if (!certificate || this.tls.config.clientAuth === "need") this.tls.judge(handshake);
    return { socket: handshake.socket, certificate };
  }

  private async userIn(handshake: Handshake): Promise<X509Certificate | undefined> {
    const { users } = this;
    if (!users || handshake.chain.length === 0 || users.whyRefused(handshake)) return undefined;
    const { socket, certificate } = users.judge(handshake);
    const isElsewhere =
      certificate && users.config.checksClientHost && !(await users.isForAddress(certificate, socket));
    return isElsewhere ? undefined : certificate;
  }
}
