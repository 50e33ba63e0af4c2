/** One certificate revocation list (RFC 5280, section 5). Node checks lists only for chains that end at a root. */
import { constants, verify, type X509Certificate } from "node:crypto";
import { AsnConvert } from "@peculiar/asn1-schema";
import {
  Extensions,
  IssuingDistributionPoint,
  id_ce_deltaCRLIndicator,
  id_ce_issuingDistributionPoint,
  Name,
  Time,
} from "@peculiar/asn1-x509";
import { contentOf, type Der, encodingOf, HASHES, isTagged, oidOf, parseDer, partsOf } from "./der.ts";
import { distributionNames, fieldsOf, maySignLists } from "./x509.ts";

const RSA_PSS = "1.2.840.113549.1.1.10";
/** The hashes of RSA, ECDSA and DSA signatures. Newer kinds, such as Ed25519, take none. */
const SIGNATURE_HASHES: Readonly<Record<string, string>> = {
  "1.2.840.113549.1.1.5": "sha1",
  "1.2.840.113549.1.1.14": "sha224",
  "1.2.840.113549.1.1.11": "sha256",
  "1.2.840.113549.1.1.12": "sha384",
  "1.2.840.113549.1.1.13": "sha512",
  "1.2.840.10045.4.1": "sha1",
  "1.2.840.10045.4.3.1": "sha224",
  "1.2.840.10045.4.3.2": "sha256",
  "1.2.840.10045.4.3.3": "sha384",
  "1.2.840.10045.4.3.4": "sha512",
  "1.2.840.10040.4.3": "sha1",
  "2.16.840.1.101.3.4.3.2": "sha256",
};
const Tag = { integer: 0x02, utcTime: 0x17, generalizedTime: 0x18, sequence: 0x30, extensions: 0xa0 };

/** Splits a DER sequence. A list can have half a million entries, of which the library would make a gigabyte of objects. */
function* elementsOf(sequence: Buffer): Generator<Buffer> {
  const headerAt = (at: number): number => 2 + Math.max(0, sequence.readUInt8(at + 1) - 0x80);
  const endOf = (at: number): number =>
    at + headerAt(at) + (headerAt(at) === 2 ? sequence[at + 1] : sequence.readUIntBE(at + 2, headerAt(at) - 2));
  const end = endOf(0);
  if (sequence[0] !== Tag.sequence || end > sequence.length) throw new Error("it is damaged or cut short");
  for (let at = headerAt(0); at < end; at = endOf(at)) yield sequence.subarray(at, endOf(at));
}

function hashOf(algorithm: Der): { hash: string | undefined; padding?: number } {
  const [identifier, parameters] = partsOf(algorithm);
  if (oidOf(identifier) !== RSA_PSS) return { hash: SIGNATURE_HASHES[oidOf(identifier)] };
  const named = partsOf(parameters).find((part) => isTagged(part, 0));
  const hash = named ? HASHES[oidOf(partsOf(partsOf(named)[0])[0])] : "sha1";
  return { hash, padding: constants.RSA_PKCS1_PSS_PADDING };
}

/** Names are compared whatever their case, spacing and string type. */
const comparable = (name: Name): string =>
  JSON.stringify(
    name.map((part) => part.map(({ type, value }) => [type, `${value}`.trim().replace(/\s+/g, " ")])),
  ).toLowerCase();

export class RevocationList {
  readonly issuedAt: number;
  private readonly expiresAt: number;
  private readonly issuer: string;
  private readonly serialNumbers = new Set<string>();
  private readonly scope?: IssuingDistributionPoint;
  /** False for a list of changes alone, and for one that demands what Zabra does not know. */
  private readonly isUsable: boolean;
  private readonly isSignedBy: (issuer: X509Certificate) => boolean;
  /** The fingerprint of the last authority that the signature was found good for, since hashing a long list takes time. */
  private signer?: string;

  constructor(der: Buffer) {
    const [signed, algorithm, signature] = elementsOf(der);
    const { hash, padding } = hashOf(parseDer(algorithm));
    const signatureBytes = contentOf(parseDer(signature)).subarray(1);
    this.isSignedBy = ({ publicKey }) => verify(hash, signed, { key: publicKey, padding }, signatureBytes);

    const [, issuer, issuedAt, ...optional] = [...elementsOf(signed)].filter(([tag]) => tag !== Tag.integer);
    const field = (...tags: number[]): Buffer | undefined => optional.find(([tag]) => tags.includes(tag));
    const timeOf = (time: Buffer): number => AsnConvert.parse(time, Time).getTime().getTime();
    const expiresAt = field(Tag.utcTime, Tag.generalizedTime);
    this.issuer = comparable(AsnConvert.parse(issuer, Name));
    this.issuedAt = timeOf(issuedAt);
    this.expiresAt = expiresAt ? timeOf(expiresAt) : Number.POSITIVE_INFINITY;

    const entries = field(Tag.sequence);
    for (const entry of entries ? elementsOf(entries) : []) {
      const [serialNumber] = elementsOf(entry);
      this.serialNumbers.add(serialNumber.toString("latin1"));
    }

    const wrapped = field(Tag.extensions);
    const extensions = wrapped ? [...AsnConvert.parse(encodingOf(partsOf(parseDer(wrapped))[0]), Extensions)] : [];
    const scope = extensions.find(({ extnID }) => extnID === id_ce_issuingDistributionPoint);
    this.scope = scope && AsnConvert.parse(scope.extnValue, IssuingDistributionPoint);
    this.isUsable = extensions.every(
      (one) => one === scope || !(one.critical || one.extnID === id_ce_deltaCRLIndicator),
    );
  }

  get isCurrent(): boolean {
    return this.issuedAt <= Date.now() && Date.now() <= this.expiresAt;
  }

  /** Whether the list would name the certificate if `issuer` had revoked it. */
  covers(certificate: X509Certificate, issuer: X509Certificate): boolean {
    if (!this.isUsable || this.issuer !== comparable(fieldsOf(certificate).issuer)) return false;
    if (this.signer !== issuer.fingerprint256 && !(maySignLists(issuer) && this.isSignedBy(issuer))) return false;
    this.signer = issuer.fingerprint256;
    const { scope } = this;
    if (!scope) return true;
    if (scope.indirectCRL || scope.onlySomeReasons || scope.onlyContainsAttributeCerts) return false;
    if (certificate.ca ? scope.onlyContainsUserCerts : scope.onlyContainsCACerts) return false;
    if (!scope.distributionPoint) return true;
    const encode = (name: object): string => Buffer.from(AsnConvert.serialize(name)).toString("hex");
    const named = distributionNames(certificate).map(encode);
    return scope.distributionPoint.fullName?.some((name) => named.includes(encode(name))) ?? false;
  }

  names(certificate: X509Certificate): boolean {
    const number = Buffer.from(fieldsOf(certificate).serialNumber);
    return this.serialNumbers.has(String.fromCharCode(Tag.integer, number.length, ...number));
  }
}
