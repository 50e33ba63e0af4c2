import type { Socket } from "node:net";
import type { Authority, ClientPeer } from "../auth/authority.ts";
import type { AuditEntry } from "../contracts/audit.ts";
import type { Link, PeerPort } from "../contracts/host.ts";
import type { Member, Membership } from "../contracts/membership.ts";

export interface AdmittedClient {
  readonly socket: Socket;
  readonly peer: ClientPeer;
}

export interface AdmittedPeer {
  readonly socket: Socket;
  readonly mayBe?: Link["mayBe"];
}

/**
 * What stands between a connected socket and the core. Each step gives back that socket or its TLS wrapper, with any
 * bytes that it read too many put back. A rejection hangs up.
 */
export interface Security {
  readonly authority: Authority;
  readonly audit?: (entry: AuditEntry) => void;
  /** Operators' acts are audited even where changes are not. */
  readonly auditAct: (entry: AuditEntry) => void;
  acceptClient(socket: Socket, onSecurePort: boolean): Promise<AdmittedClient>;
  acceptPeer(socket: Socket, port: PeerPort): Promise<AdmittedPeer>;
  /** `host` is the member's name as configured. */
  dialPeer(socket: Socket, member: Member, host: string, port: PeerPort): Promise<AdmittedPeer>;
  /** The same, to a server of Apache ZooKeeper's. */
  dialZooKeeper(socket: Socket, member: Member, host: string): Promise<AdmittedPeer>;
  /** Peers are authorised against the members of the moment. */
  membershipChanged(membership: Membership): void;
  /** Resolves once the audit lines are written, or given up. */
  close(): Promise<void>;
}

/** An IPv4 client of a dual-stack port is shown in its IPv4 form. */
export function remoteAddressOf(socket: Socket): string {
  return (socket.remoteAddress ?? "").replace(/^::ffff:(?=\d+\.)/, "");
}
