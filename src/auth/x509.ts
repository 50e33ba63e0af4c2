/** Certificates: their fields, their names as Java spells them, and the `x509` scheme. */
import type { X509Certificate } from "node:crypto";
import { AsnConvert } from "@peculiar/asn1-schema";
import {
  Certificate,
  CRLDistributionPoints,
  type GeneralName,
  id_ce_cRLDistributionPoints,
  id_ce_keyUsage,
  KeyUsage,
  KeyUsageFlags,
  type TBSCertificate,
  Version,
} from "@peculiar/asn1-x509";
import { contentOf, type Der, encodingOf, isTagged, oidOf, parseDer, partsOf } from "./der.ts";
import type { AuthProvider } from "./provider.ts";

/** Java writes any other attribute, such as an e-mail address, as its number and its bytes. */
const KEYWORDS: Record<string, string> = {
  "2.5.4.3": "CN",
  "2.5.4.6": "C",
  "2.5.4.7": "L",
  "2.5.4.8": "ST",
  "2.5.4.9": "STREET",
  "2.5.4.10": "O",
  "2.5.4.11": "OU",
  "0.9.2342.19200300.100.1.1": "UID",
  "0.9.2342.19200300.100.1.25": "DC",
};
const latin1 = (bytes: Buffer): string => bytes.toString("latin1");
/** UTF8String, PrintableString, T61String, IA5String, GeneralString and BMPString, by tag. Java writes the rest as bytes. */
const TEXT_TYPES: Record<number, (bytes: Buffer) => string> = {
  12: (bytes) => bytes.toString(),
  19: latin1,
  20: latin1,
  22: latin1,
  27: latin1,
  30: (bytes) => bytes.swap16().toString("utf16le"),
};

function remembering<T>(read: (certificate: X509Certificate) => T): (certificate: X509Certificate) => T {
  const known = new WeakMap<X509Certificate, T>();
  return (certificate) => {
    if (!known.has(certificate)) known.set(certificate, read(certificate));
    return known.get(certificate) as T;
  };
}

export const fieldsOf = remembering(
  ({ raw }): TBSCertificate =>
    AsnConvert.parse(raw, Certificate, { berOptions: { parseEmbedded: false } }).tbsCertificate,
);

function extensionOf<T>(certificate: X509Certificate, id: string, type: new () => T): T | undefined {
  const found = fieldsOf(certificate).extensions?.find(({ extnID }) => extnID === id);
  return found && AsnConvert.parse(found.extnValue, type);
}

function spellAttribute(attribute: Der): string {
  const [type, value] = partsOf(attribute);
  const keyword = KEYWORDS[oidOf(type)];
  const encoding = encodingOf(value);
  const decode = TEXT_TYPES[encoding[0]];
  if (!keyword || !decode) return `${keyword ?? oidOf(type)}=#${encoding.toString("hex")}`;
  const text = decode(contentOf(value))
    .replace(/[,=+<>#;"\\]/g, "\\$&")
    .replaceAll("\0", "\\00");
  return `${keyword}=${text.replace(/^[ \r]+|(?<![ \r])[ \r]+$/g, (blanks) => blanks.replace(/./gs, "\\$&"))}`;
}

/** What Java's `X500Principal.getName()` gives, and so what `x509` ACLs hold. It takes the bytes, which `fieldsOf` drops. */
export const subjectName = remembering(({ raw }): string => {
  const [_serial, _algorithm, _issuer, _validity, subject] = partsOf(partsOf(parseDer(raw))[0]).filter(
    (field) => !isTagged(field, 0),
  );
  const names = partsOf(subject).map((name) => partsOf(name).map(spellAttribute).join("+"));
  return names.reverse().join(",");
});

/** Where the certificate's issuer publishes its revocation list. */
export function distributionNames(certificate: X509Certificate): GeneralName[] {
  const points = extensionOf(certificate, id_ce_cRLDistributionPoints, CRLDistributionPoints) ?? [];
  return [...points].flatMap(({ distributionPoint }) => [...(distributionPoint?.fullName ?? [])]);
}

export function maySignLists(certificate: X509Certificate): boolean {
  const usage = extensionOf(certificate, id_ce_keyUsage, KeyUsage);
  return !usage || (usage.toNumber() & KeyUsageFlags.cRLSign) !== 0;
}

/** A root of the first version has no extensions that could say so. */
export function isAuthority(certificate: X509Certificate): boolean {
  return certificate.ca || (certificate.subject === certificate.issuer && fieldsOf(certificate).version === Version.v1);
}

export function whyNotCurrent({ subject = "", validFrom, validTo }: X509Certificate): string | undefined {
  const name = `the certificate of ${subject.replaceAll("\n", ", ")}`;
  if (Date.parse(validTo) < Date.now()) return `${name} expired on ${validTo}`;
  return Date.parse(validFrom) > Date.now() ? `${name} is not valid before ${validFrom}` : undefined;
}

const MAX_NAME_LENGTH = 8192;
const ATTRIBUTE_TYPE = String.raw`(?:CN|C|L|ST?|OU?|T|IP|STREET|DC|DNQ(?:UALIFIER)?|SURNAME|GIVENNAME|INITIALS|GENERATION|EMAIL(?:ADDRESS)?|UID|SERIALNUMBER|(?:OID\.)?\d+(?:\.\d+)+)`;
const ATTRIBUTE = String.raw` *${ATTRIBUTE_TYPE} *=(?: *"(?:[^"\\]|\\.)*" *|(?:[^,;+"<>\\]|\\.)*)`;
const NAME = new RegExp(`^(?:${ATTRIBUTE}(?:[,;+]${ATTRIBUTE})*)?$`, "is");

export function x509Provider(superUser?: string): AuthProvider {
  return {
    scheme: "x509",
    identify: ({ certificate }) => (certificate ? [subjectName(certificate)] : []),
    authenticate: (_, { certificate }) => (certificate ? [] : undefined),
    isValid: (aclId) => aclId.length <= MAX_NAME_LENGTH && NAME.test(aclId),
    isSuper: (id) => id === superUser,
  };
}
