/** Parts of ASN.1 structures, with their bytes as they were written. Encoding them anew could void a signature. */
import { type AsnType, type Constructed, fromBER, Integer, ObjectIdentifier, type Primitive, Sequence } from "asn1js";

export type Der = AsnType;

/** A trust store in PKCS12 has some twenty nodes for each certificate. */
const MAX_NODES = 200_000;

export function parseDer(bytes: Uint8Array): Der {
  const { offset, result } = fromBER(bytes, { parseEmbedded: false, maxNodes: MAX_NODES });
  if (offset === -1) throw new Error(result.error);
  return result;
}

const SEQUENCE_TAG = 0x30;

/** Whether the bytes are one sequence and no more, by its tag and length alone. */
export function isOneSequence(bytes: Buffer): boolean {
  const { lenBlock } = new Sequence();
  const start = lenBlock.fromBER(bytes, 1, bytes.length - 1);
  if (bytes[0] !== SEQUENCE_TAG || start === -1) return false;
  return lenBlock.isIndefiniteForm
    ? bytes.readUInt16BE(bytes.length - 2) === 0
    : start + lenBlock.length === bytes.length;
}

export function partsOf(node: Der | undefined): Der[] {
  if (!node?.idBlock.isConstructed) throw new Error("a part is missing");
  return (node as Constructed).valueBlock.value;
}

/** With its tag and length. */
export const encodingOf = (node: Der): Buffer => Buffer.from(node.valueBeforeDecodeView);

/** Without them. BER may cut a long string into pieces. */
export function contentOf(node: Der): Buffer {
  if (node.idBlock.isConstructed) return Buffer.concat(partsOf(node).map(contentOf));
  return encodingOf(node as Primitive).subarray(node.idBlock.blockLength + node.lenBlock.blockLength);
}

export function oidOf(node: Der | undefined): string {
  if (!(node instanceof ObjectIdentifier)) throw new Error("an identifier is missing");
  return node.getValue();
}

export function numberOf(node: Der | undefined): number {
  if (!(node instanceof Integer)) throw new Error("a number is missing");
  return Number(node.toBigInt());
}

const CONTEXT_CLASS = 3;

export const isTagged = ({ idBlock }: Der, tag: number): boolean =>
  idBlock.tagClass === CONTEXT_CLASS && idBlock.tagNumber === tag;

/** Node's names for hashes, by their identifiers. */
export const HASHES: Readonly<Record<string, string>> = {
  "1.3.14.3.2.26": "sha1",
  "2.16.840.1.101.3.4.2.4": "sha224",
  "2.16.840.1.101.3.4.2.1": "sha256",
  "2.16.840.1.101.3.4.2.2": "sha384",
  "2.16.840.1.101.3.4.2.3": "sha512",
  "2.16.840.1.101.3.4.2.5": "sha512-224",
  "2.16.840.1.101.3.4.2.6": "sha512-256",
};

export function toPem(label: string, der: Buffer): string {
  return `-----BEGIN ${label}-----\n${der.toString("base64").replace(/.{1,64}/g, "$&\n")}-----END ${label}-----\n`;
}
