/**
 * `quorum.auth.*`. The dialler sends a preamble, and then the two ends take turns with tokens behind a 4-byte length.
 * The lengths -1 and -2 are the acceptor's "no token" and "refused".
 */
import type { Socket } from "node:net";
import { readBytes } from "../../auth/files.ts";
import type { JaasFile } from "../../auth/jaas.ts";
import { parsePrincipal } from "../../auth/principal.ts";
import { MAX_SASL_TOKEN_BYTES } from "../../auth/sasl.ts";
import { type Exchange, logIn, type SaslOptions, saslFromJaas } from "../../auth/sasl-client.ts";
import { openSaslService, type SaslService } from "../../auth/sasl-server.ts";
import type { PeerSaslConfig } from "../../config/security.ts";
import type { Member } from "../../contracts/membership.ts";
import { Writer } from "../../protocol/jute.ts";
import { peek, read } from "./handshakes.ts";

const PREAMBLE = Buffer.from("\xfeZS1", "latin1");
const NO_TOKEN = -1;
const REFUSED = -2;
/** ZooKeeper puts this number and a status before each token. */
const ZOOKEEPER_MAGIC = -0xa0dbcafecafe1234n;
const IN_PROGRESS = 0;
const SERVICE = { name: "zookeeper-quorum", host: "zk-quorum-sasl-md5" };

/** Whether a login may speak as a member, or as a server that is not one yet. */
export type Entitlement = (member: Member | undefined) => boolean;

function send(socket: Socket, token: Buffer | null): void {
  socket.write(new Writer().buffer(token).written());
}

async function receive(socket: Socket): Promise<Buffer | null> {
  const length = (await read(socket, 4)).readInt32BE();
  if (length === NO_TOKEN) return null;
  if (length === REFUSED) throw new Error("it refused this server's login; its log says why");
  if (length < 0 || length > MAX_SASL_TOKEN_BYTES) throw new Error(`it sent a SASL token of ${length} bytes`);
  return read(socket, length);
}

async function logInTo(host: string, login: SaslOptions, exchange: Exchange): Promise<void> {
  await logIn(login, host, exchange, SERVICE).catch((error) => {
    throw new Error(`quorum.auth failed: ${error.message}`);
  });
}

export class PeerSasl {
  private constructor(
    private readonly config: PeerSaslConfig,
    private readonly service: SaslService,
    private readonly ownLogin?: SaslOptions,
  ) {}

  static async open(config: PeerSaslConfig, jaas: JaasFile): Promise<PeerSasl> {
    const service = await openSaslService(jaas, config.serverSection, SERVICE);
    if (!config.dialsWithLogin) return new PeerSasl(config, service);
    const login = saslFromJaas(jaas, config.learnerSection);
    if (login.mechanism !== "GSSAPI") return new PeerSasl(config, service, login);
    if (login.keytab) readBytes(login.keytab, "keytab");
    return new PeerSasl(config, service, { ...login, serverPrincipal: config.servicePrincipal });
  }

  async dial(socket: Socket, host: string): Promise<void> {
    if (!this.ownLogin) return;
    socket.write(PREAMBLE);
    await logInTo(host, this.ownLogin, (token) => {
      send(socket, token);
      return receive(socket);
    });
  }

  async dialZooKeeper(socket: Socket, host: string): Promise<void> {
    if (!this.ownLogin) return;
    await logInTo(host, this.ownLogin, async (token) => {
      socket.write(new Writer().long(ZOOKEEPER_MAGIC).int(IN_PROGRESS).buffer(token).written());
      const status = (await read(socket, 12)).readInt32BE(8);
      if (status < 0) throw new Error("it refused this server's login; its log says why");
      return receive(socket);
    });
  }

  /** Resolves with nothing where the login, if any, sets no bounds on who the peer may be. */
  async accept(socket: Socket, members: readonly Member[]): Promise<Entitlement | undefined> {
    if ((await peek(socket, 1))[0] !== PREAMBLE[0]) {
      if (!this.config.requiresLogin) return undefined;
      throw new Error("it did not log in, which quorum.auth.serverRequireSasl demands");
    }
    if (!(await read(socket, PREAMBLE.length)).equals(PREAMBLE)) throw new Error("it speaks another protocol");
    try {
      for (const exchange = this.service.start(); ; ) {
        const { token, user } = await exchange.step((await receive(socket)) ?? Buffer.alloc(0));
        const entitlement = user === undefined ? undefined : this.authorise(user, members);
        send(socket, token);
        if (user !== undefined) return entitlement;
      }
    } catch (error) {
      socket.write(new Writer().int(REFUSED).written());
      throw new Error(`quorum.auth failed: ${(error as Error).message}`);
    }
  }

  /** A password in the section for peers is authority enough. A ticket is not: anyone in the realm can get one. */
  private authorise(user: string, members: readonly Member[]): Entitlement | undefined {
    if (!this.service.kerberos) return undefined;
    const { host, realm } = parsePrincipal(user) ?? {};
    const isOnHost: Entitlement = (member) =>
      member?.addresses.some((address) => address.host.toLowerCase() === host?.toLowerCase()) ?? false;
    if (realm !== this.service.kerberos.realm)
      throw new Error(`${user} is not of the realm ${this.service.kerberos.realm}`);
    if (!members.some(isOnHost)) throw new Error(`${user} does not name the host of a server.N line`);
    // Without _HOST, all servers share one principal.
    return this.config.servicePrincipal.includes("_HOST") ? (member) => !member || isOnHost(member) : undefined;
  }
}
