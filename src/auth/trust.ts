/** Whom a trust store vouches for. OpenSSL checks a chain during the handshake, and these checks add Java's to that. */
import { X509Certificate } from "node:crypto";
import type { DetailedPeerCertificate } from "node:tls";
import { toPem } from "./der.ts";
import type { RevocationList } from "./revocation-list.ts";
import { isAuthority, subjectName, whyNotCurrent } from "./x509.ts";

/** OpenSSL's own limit. */
const MAX_CHAIN_LENGTH = 100;
/** What `openssl x509 -addtrust anyExtendedKeyUsage` appends. With it a chain may end at an intermediate authority. */
const TRUSTED_FOR_ANY_USE = Buffer.from("300830060604551d2500", "hex");

export interface TrustOptions {
  /** Where they are given, each certificate below a trusted one needs a current list from its issuer. */
  readonly lists?: readonly RevocationList[];
  /** A trusted certificate may issue others though it is not marked as an authority. */
  readonly allowsAnyAnchor?: boolean;
}

/** What the other end showed, its own certificate first. It is empty if it showed none. */
export function chainOf(shown: DetailedPeerCertificate | null): X509Certificate[] {
  const links = new Set<DetailedPeerCertificate>();
  for (
    let link = shown;
    link?.raw && !links.has(link) && links.size < MAX_CHAIN_LENGTH;
    link = link.issuerCertificate
  ) {
    links.add(link);
  }
  return [...links].map(({ raw }) => new X509Certificate(raw));
}

const hasIssued = (issuer: X509Certificate, certificate: X509Certificate): boolean =>
  certificate.checkIssued(issuer) && certificate.verify(issuer.publicKey);

export class Trust {
  private readonly authorities: readonly X509Certificate[];
  private readonly lists?: readonly RevocationList[];

  constructor(
    private readonly certificates: readonly X509Certificate[],
    { lists, allowsAnyAnchor = false }: TrustOptions = {},
  ) {
    this.authorities = certificates.filter((certificate) => allowsAnyAnchor || isAuthority(certificate));
    this.lists = lists;
  }

  /** For the `ca` option of Node's TLS. */
  get anchors(): string[] {
    return this.certificates.map((certificate) =>
      this.authorities.includes(certificate)
        ? toPem("TRUSTED CERTIFICATE", Buffer.concat([certificate.raw, TRUSTED_FOR_ANY_USE]))
        : certificate.toString(),
    );
  }

  /** Whether it holds certificates that stand for themselves alone, which OpenSSL may refuse. */
  get hasPins(): boolean {
    return this.certificates.some((one) => !this.authorities.includes(one) || one.subject !== one.issuer);
  }

  /** Undefined if the store vouches for the chain's first certificate. `fault` is what OpenSSL found, if anything. */
  whyRefused(chain: readonly X509Certificate[], fault?: string): string | undefined {
    const [own] = chain;
    const isPinned = this.certificates.some(({ raw }) => raw.equals(own.raw)) && !whyNotCurrent(own);
    if (isPinned) return this.whyAnchorRevoked(own);
    if (fault) return fault;
    for (const [index, certificate] of chain.entries()) {
      const anchor = this.authorityOf(certificate);
      const issuer = anchor ?? chain.at(index + 1);
      if (!issuer || (!anchor && !hasIssued(issuer, certificate))) break;
      if (!anchor && !issuer.ca) return `its issuer ${subjectName(issuer)} is not an authority (it lacks CA:TRUE)`;
      const why = whyNotCurrent(certificate) ?? this.whyRevoked(certificate, issuer);
      if (why) return why;
      if (anchor) return this.whyAnchorRevoked(anchor);
    }
    return "no authority in it has issued the certificate";
  }

  private authorityOf(certificate: X509Certificate): X509Certificate | undefined {
    return this.authorities.find((one) => hasIssued(one, certificate) && !whyNotCurrent(one));
  }

  /** Newest first. */
  private listsFor(certificate: X509Certificate, issuer: X509Certificate): RevocationList[] {
    const covering = this.lists?.filter((list) => list.covers(certificate, issuer)) ?? [];
    return covering.sort((a, b) => b.issuedAt - a.issuedAt);
  }

  private whyRevoked(certificate: X509Certificate, issuer: X509Certificate): string | undefined {
    if (!this.lists) return undefined;
    const current = this.listsFor(certificate, issuer).filter(({ isCurrent }) => isCurrent);
    if (current.length === 0) return `there is no current revocation list from ${subjectName(issuer)}`;
    const isRevoked = current.some((list) => list.issuedAt === current[0].issuedAt && list.names(certificate));
    return isRevoked ? `certificate revoked (${subjectName(certificate)})` : undefined;
  }

  /** As in Java, a certificate in the store needs no list. Where one names it all the same, that counts. */
  private whyAnchorRevoked(anchor: X509Certificate): string | undefined {
    const passed = new Set<X509Certificate>();
    for (let certificate = anchor; this.lists && !passed.has(certificate); ) {
      passed.add(certificate);
      const issuer = this.authorityOf(certificate);
      if (!issuer) break;
      const [newest] = this.listsFor(certificate, issuer);
      if (newest?.names(certificate)) return `certificate revoked (${subjectName(certificate)})`;
      certificate = issuer;
    }
    return undefined;
  }
}
