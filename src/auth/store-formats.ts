/** What PEM, PKCS12 and JKS files hold. Errors say what is wrong, and leave naming the file to the caller. */
import { createHash, createPrivateKey, type KeyObject, timingSafeEqual, X509Certificate } from "node:crypto";
import { Reader } from "../protocol/jute.ts";
import { type StoreContents, WRONG_PASSWORD } from "./store-contents.ts";

const JKS_MAGIC = "feedfeed";
const JCEKS_MAGIC = "cececece";
const SHA1_BYTES = 20;

/** The format is told from the content, as Java does: `keytool` writes PKCS12 even into a file named `.jks`. */
export async function parseStore(bytes: Buffer, password: string): Promise<StoreContents> {
  const magic = bytes.toString("hex", 0, 4);
  if (magic === JKS_MAGIC) return parseJks(bytes, password);
  if (magic === JCEKS_MAGIC) throw new Error("it is a JCEKS store. Convert it with keytool -importkeystore");
  if (/^30(8[0-4]|[0-7].0201)/.test(magic)) return (await import("./pkcs12.ts")).parsePkcs12(bytes, password);
  if (bytes.includes("-----BEGIN ")) return parsePem(bytes.toString("latin1"), password);
  throw new Error("it is not in the PEM, PKCS12 or JKS format");
}

function parsePem(text: string, passphrase: string): StoreContents {
  const tidy = text.replace(/[ \t]*(?:\r\n?|\n)[ \t]*/g, "\n");
  const blocks = [...tidy.matchAll(/-----BEGIN ([A-Z\d ]+)-----(?:[^-]|-(?!-))*(-----END \1-----)?/g)];
  const unfinished = blocks.find(([, , end]) => !end);
  if (unfinished) throw new Error(`a ${unfinished[1]} block is cut short`);
  const labelled = (label: string): string[] => blocks.filter((block) => block[1].endsWith(label)).map(([pem]) => pem);
  const certificates = labelled("CERTIFICATE").map((pem) => new X509Certificate(pem));
  const decrypt = (key: string): KeyObject => {
    try {
      return createPrivateKey({ key, passphrase });
    } catch (error) {
      throw key.includes("ENCRYPTED") ? new Error(WRONG_PASSWORD) : error;
    }
  };
  const keys = (): KeyObject[] => labelled("PRIVATE KEY").map(decrypt);
  return { keys, certificates, trusted: certificates, revocationLists: labelled("X509 CRL") };
}

const pkcs8 = (key: Buffer): KeyObject => createPrivateKey({ key, format: "der", type: "pkcs8" });
const sha1 = (...parts: Uint8Array[]): Buffer => createHash("sha1").update(Buffer.concat(parts)).digest();

function parseJks(bytes: Buffer, passwordText: string): StoreContents {
  const password = Buffer.from(passwordText, "utf16le").swap16();
  const body = bytes.subarray(0, -SHA1_BYTES);
  const seal = sha1(password, Buffer.from("Mighty Aphrodite"), body);
  if (body.length === 0 || !timingSafeEqual(seal, bytes.subarray(-SHA1_BYTES))) throw new Error(WRONG_PASSWORD);

  const reader = new Reader(body, JKS_MAGIC.length / 2);
  const version = reader.int();
  const skipText = (): number => reader.skip(body.readUInt16BE(reader.skip(2)));
  const blob = (): Buffer => reader.buffer() ?? Buffer.alloc(0);
  const readCertificate = (): X509Certificate => {
    if (version === 2) skipText();
    return new X509Certificate(blob());
  };
  const sealedKeys: Buffer[] = [];
  const chains: X509Certificate[] = [];
  const trusted: X509Certificate[] = [];
  for (let entries = reader.int(); entries > 0; entries--) {
    const isKey = reader.int() === 1;
    skipText(); // The alias.
    reader.long(); // The date.
    if (isKey) {
      sealedKeys.push(blob());
      chains.push(...reader.list(readCertificate));
    } else {
      trusted.push(readCertificate());
    }
  }
  const keys = (): KeyObject[] => sealedKeys.map((key) => unsealJksKey(key, password));
  return { keys, certificates: [...chains, ...trusted], trusted, revocationLists: [] };
}

/** JKS seals a key with a salt, a stream of chained SHA-1 hashes, and a hash of the key. */
function unsealJksKey(encryptedKeyInfo: Buffer, password: Buffer): KeyObject {
  // In DER, the sealed bytes are the octet string that follows the algorithm's identifier.
  const pastHeader = (at: number): number => at + 2 + Math.max(0, encryptedKeyInfo[at + 1] - 0x80);
  const algorithm = pastHeader(0);
  const sealed = encryptedKeyInfo.subarray(pastHeader(pastHeader(algorithm) + encryptedKeyInfo[algorithm + 1]));
  const key = Buffer.from(sealed.subarray(SHA1_BYTES, -SHA1_BYTES));
  let stream = sealed.subarray(0, SHA1_BYTES);
  for (let index = 0; index < key.length; index++) {
    if (index % SHA1_BYTES === 0) stream = sha1(password, stream);
    key[index] ^= stream[index % SHA1_BYTES];
  }
  if (!timingSafeEqual(sha1(password, key), sealed.subarray(-SHA1_BYTES))) {
    throw new Error("its key has another password than the store. Make them equal with keytool -keypasswd");
  }
  return pkcs8(key);
}
