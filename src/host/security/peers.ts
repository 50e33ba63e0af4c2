import type { X509Certificate } from "node:crypto";
import { isIP, type Socket } from "node:net";
import { alternativeNames, isForHost } from "../../auth/host-names.ts";
import type { JaasFile } from "../../auth/jaas.ts";
import { subjectName } from "../../auth/x509.ts";
import type { Config } from "../../config/config.ts";
import type { SecurityConfig } from "../../config/security.ts";
import type { Log } from "../../contracts/host.ts";
import type { Member } from "../../contracts/membership.ts";
import { isWildcard } from "../../contracts/membership-text.ts";
import { resolve } from "../resolve.ts";
import { type AdmittedPeer, remoteAddressOf } from "../transport.ts";
import { Handshakes } from "./handshakes.ts";
import { type Entitlement, PeerSasl } from "./peer-sasl.ts";
import { startsWithTls, TlsEndpoint } from "./tls.ts";

const HANDSHAKES_PER_ADDRESS = 64;
const SERVER_USE = "1.3.6.1.5.5.7.3.1";
const CLIENT_USE = "1.3.6.1.5.5.7.3.2";

const addressesOf = (host: string): Promise<string[]> => resolve(host).catch(() => []);

/** What this server can tell from its own certificate, without a lookup. */
function whyPeersMayRefuse({ ownCertificate: own, config: tls }: TlsEndpoint, { replica }: Config): string | undefined {
  const name = `The certificate in ${tls.keyStore?.location}`;
  const uses = tls.clientAuth === "none" ? [SERVER_USE] : [SERVER_USE, CLIENT_USE];
  if (own.keyUsage && !uses.every((use) => own.keyUsage.includes(use))) {
    return `${name} needs both serverAuth and clientAuth as its extended key usage, since servers dial each other`;
  }
  const self = replica.membership.members.find(({ id }) => id === replica.serverId);
  const hasAddress = alternativeNames(own, "IP Address").length > 0;
  const isUnnamed = (host: string): boolean =>
    !isWildcard(host) && !isForHost(own, host) && !(hasAddress && !isIP(host));
  const host = self?.addresses.map((address) => address.host).find(isUnnamed);
  if (!host || !tls.checksServerHost || tls.allowsReverseDns) return undefined;
  return (
    `${name} is for ${own.subjectAltName ?? subjectName(own)}, not for ${host}. Other servers take it only if they ` +
    `all share a certificate that names none of their hosts. Otherwise get one for ${host}, or set ` +
    `${tls.prefix}hostnameVerification=false`
  );
}

/** TLS and then SASL on both peer ports. The core sees no byte of a peer that fails either. */
export class PeerGate {
  /** The servers that a certificate or a principal may stand for. */
  members: readonly Member[];
  private readonly security: SecurityConfig;
  private readonly handshakes: Handshakes;
  /** A server that joins by reconfig follows the leader before it is a member. */
  private readonly takesJoiners: boolean;

  private constructor(
    config: Config,
    private readonly sasl?: PeerSasl,
    private readonly tls?: TlsEndpoint,
  ) {
    this.members = config.replica.membership.members;
    this.security = config.security;
    this.takesJoiners = config.replica.reconfigEnabled;
    this.handshakes = new Handshakes(config.security.quorumTls.handshakeTimeout, HANDSHAKES_PER_ADDRESS);
  }

  static async open(config: Config, jaas: JaasFile | undefined, log: Log): Promise<PeerGate> {
    const { peerSasl, sslQuorum, portUnification, quorumTls } = config.security;
    const sasl = peerSasl && (await PeerSasl.open(peerSasl, jaas as JaasFile));
    const tls = sslQuorum || portUnification ? await TlsEndpoint.open(quorumTls, log) : undefined;
    const doubt = tls && whyPeersMayRefuse(tls, config);
    if (doubt) log.warn(doubt);
    return new PeerGate(config, sasl, tls);
  }

  async dial(plain: Socket, host: string, to: "zabra" | "zookeeper" = "zabra"): Promise<AdmittedPeer> {
    const { tls } = this;
    const { socket } =
      tls && this.security.sslQuorum
        ? await tls.dial(plain, host, (shown) => this.isShared(tls, shown))
        : { socket: plain };
    await (to === "zabra" ? this.sasl?.dial(socket, host) : this.sasl?.dialZooKeeper(socket, host));
    return { socket };
  }

  accept(plain: Socket): Promise<AdmittedPeer> {
    return this.handshakes.limit(plain, async () => {
      const { socket, entitlement } = await this.acceptTls(plain);
      const bounds = [entitlement, await this.sasl?.accept(socket, this.members)].filter(
        (bound) => bound !== undefined,
      );
      const mayBe = (id: number): boolean =>
        bounds.every((allows) => allows(this.members.find((member) => member.id === id)));
      return { socket, mayBe };
    });
  }

  close(): void {
    this.tls?.close();
  }

  private async acceptTls(plain: Socket): Promise<{ socket: Socket; entitlement?: Entitlement }> {
    if (!this.tls) return { socket: plain };
    if (!(await startsWithTls(plain))) {
      if (this.security.portUnification) return { socket: plain };
      throw new Error("it does not speak TLS, which sslQuorum demands");
    }
    const { socket, certificate } = await this.tls.accept(plain);
    if (!certificate || !this.tls.config.checksClientHost || this.isShared(this.tls, certificate)) return { socket };
    return { socket, entitlement: await this.entitle(this.tls, certificate, socket) };
  }

  /**
   * All servers may have one certificate that names none of their hosts, as ZooKeeper allowed until 3.9.6. Names are
   * compared, and not bytes, so that it can be renewed one server at a time.
   */
  private isShared({ ownCertificate: own }: TlsEndpoint, shown: X509Certificate): boolean {
    if (subjectName(shown) !== subjectName(own) || shown.subjectAltName !== own.subjectAltName) return false;
    return !this.members.some(({ addresses }) => addresses.some(({ host }) => isForHost(own, host)));
  }

  /** A certificate stands for the members whose hosts it names. Lookups are slow, and made only where names fail. */
  private async entitle(tls: TlsEndpoint, certificate: X509Certificate, socket: Socket): Promise<Entitlement> {
    const isNamed: Entitlement = (member) =>
      member?.addresses.some(({ host }) => isForHost(certificate, host)) ?? false;
    if (this.members.some(isNamed)) return (member) => !member || isNamed(member);
    if (await tls.isForReverseName(certificate, socket)) return () => true;

    // It may name a member's address in place of its host, or the host of a server that is about to join.
    const from = remoteAddressOf(socket);
    const ownNames = alternativeNames(certificate, "DNS").filter((name) => /^[\w.-]+$/.test(name));
    const isFromItsHost =
      isForHost(certificate, from) || (await Promise.all(ownNames.map(addressesOf))).flat().includes(from);
    if (!isFromItsHost) throw tls.wrongHost(certificate, `${from} or the host of a server.N line`);
    const hosts = this.members.flatMap(({ addresses }) => addresses.map(({ host }) => host));
    const found = await Promise.all(hosts.map(addressesOf));
    const ownHosts = hosts.filter((_, index) => found[index].some((address) => isForHost(certificate, address)));
    if (ownHosts.length === 0 && !this.takesJoiners) throw tls.wrongHost(certificate, "the host of a server.N line");
    return (member) => !member || member.addresses.some(({ host }) => ownHosts.includes(host));
  }
}
