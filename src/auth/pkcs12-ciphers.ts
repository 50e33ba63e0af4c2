/** How a password seals and signs the parts of a PKCS12 store (RFC 7292, RFC 8018 and RFC 9579). */
import { createDecipheriv, createHash, createHmac, getCipherInfo, pbkdf2 } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { promisify } from "node:util";
import { contentOf, type Der, HASHES, isOneSequence, numberOf, oidOf, partsOf } from "./der.ts";

export interface Password {
  readonly utf8: Buffer;
  /** For the format's own, older way to make keys: UTF-16, with a zero at the end. */
  readonly wide: Buffer;
}

const PBES2 = "1.2.840.113549.1.5.13";
const PBMAC1 = "1.2.840.113549.1.5.14";
const PBKDF2 = "1.2.840.113549.1.5.12";
const HMACS: Readonly<Record<string, string>> = {
  "1.2.840.113549.2.7": "sha1",
  "1.2.840.113549.2.8": "sha224",
  "1.2.840.113549.2.9": "sha256",
  "1.2.840.113549.2.10": "sha384",
  "1.2.840.113549.2.11": "sha512",
  "1.2.840.113549.2.12": "sha512-224",
  "1.2.840.113549.2.13": "sha512-256",
};
const PBES2_CIPHERS: Readonly<Record<string, string>> = {
  "2.16.840.1.101.3.4.1.2": "aes-128-cbc",
  "2.16.840.1.101.3.4.1.22": "aes-192-cbc",
  "2.16.840.1.101.3.4.1.42": "aes-256-cbc",
  "1.2.840.113549.3.7": "des-ede3-cbc",
};
const OLD_CIPHERS: Readonly<Record<string, { name: string; keyBytes: number }>> = {
  "1.2.840.113549.1.12.1.3": { name: "des-ede3-cbc", keyBytes: 24 },
  "1.2.840.113549.1.12.1.4": { name: "des-ede-cbc", keyBytes: 16 },
  "1.2.840.113549.1.12.1.5": { name: "rc2", keyBytes: 16 },
  "1.2.840.113549.1.12.1.6": { name: "rc2", keyBytes: 5 },
};
const OLD_IV_BYTES = 8;
const Purpose = { key: 1, iv: 2, mac: 3 };
/** Java's limit. */
const MAX_ITERATIONS = 5_000_000;
/** These take a millisecond or two. A server that reloads its stores goes on serving in between. */
const ROUNDS_PER_TURN = 1000;
const MAX_KEY_BYTES = 128;

function known<T>(table: Readonly<Record<string, T>>, identifier: Der): T {
  const found = table[oidOf(identifier)];
  if (!found) throw new Error(`Zabra does not have the algorithm ${oidOf(identifier)}`);
  return found;
}

function iterationsOf(node: Der | undefined): number {
  const count = node ? numberOf(node) : 1;
  if (count < 1 || count > MAX_ITERATIONS) throw new Error(`it asks for ${count} iterations`);
  return count;
}

/** RFC 7292, appendix B, which Node does not offer. */
async function oldKey(
  hash: string,
  { wide }: Password,
  salt: Der,
  rounds: Der,
  purpose: number,
  length: number,
): Promise<Buffer> {
  const iterations = iterationsOf(rounds);
  const block = /^sha(384|512)/.test(hash) ? 128 : 64;
  const stretch = (bytes: Buffer): Buffer => Buffer.alloc(block * Math.ceil(bytes.length / block), bytes);
  const input = Buffer.concat([stretch(contentOf(salt)), stretch(wide)]);
  let key = Buffer.alloc(0);
  while (key.length < length) {
    let piece: Buffer = Buffer.concat([Buffer.alloc(block, purpose), input]);
    for (let round = 0; round < iterations; round++) {
      if (round % ROUNDS_PER_TURN === 0) await setImmediate();
      piece = createHash(hash).update(piece).digest();
    }
    key = Buffer.concat([key, piece]);
    const addend = Buffer.alloc(block, piece);
    for (let index = input.length - 1, sum = 0; index >= 0; index--) {
      const carry = index % block === block - 1 ? 1 : sum >> 8;
      sum = input[index] + addend[index % block] + carry;
      input[index] = sum & 0xff;
    }
  }
  return key.subarray(0, length);
}

function pbkdf2Key(derivation: Der, { utf8 }: Password, length?: number): Promise<Buffer> {
  const [identifier, parameters] = partsOf(derivation);
  known({ [PBKDF2]: true }, identifier);
  const [salt, iterations, ...optional] = partsOf(parameters);
  const hmac = optional.find(({ idBlock }) => idBlock.isConstructed);
  const keyBytes = length ?? Math.min(numberOf(optional[0]), MAX_KEY_BYTES);
  const hash = hmac ? known(HMACS, partsOf(hmac)[0]) : "sha1";
  return promisify(pbkdf2)(utf8, contentOf(salt), iterationsOf(iterations), keyBytes, hash);
}

export async function isSignedWith(password: Password, macData: Der, content: Buffer): Promise<boolean> {
  const [digestInfo, salt, iterations] = partsOf(macData);
  const [algorithm, digest] = partsOf(digestInfo);
  const [identifier, parameters] = partsOf(algorithm);
  const matches = (hash: string, key: Buffer): boolean =>
    createHmac(hash, key).update(content).digest().equals(contentOf(digest));
  if (oidOf(identifier) === PBMAC1) {
    const [derivation, hmac] = partsOf(parameters);
    return matches(known(HMACS, partsOf(hmac)[0]), await pbkdf2Key(derivation, password));
  }
  const hash = known(HASHES, identifier);
  return matches(hash, await oldKey(hash, password, salt, iterations, Purpose.mac, createHash(hash).digest().length));
}

/** Undefined where the password is wrong. The padding alone cannot tell: it is valid by chance for one key in 256. */
export async function unseal(password: Password, algorithm: Der, sealed: Buffer): Promise<Buffer | undefined> {
  const content = await decryptWith(password, algorithm, sealed);
  return content && isOneSequence(content) ? content : undefined;
}

async function decryptWith(password: Password, algorithm: Der, sealed: Buffer): Promise<Buffer | undefined> {
  const [identifier, parameters] = partsOf(algorithm);
  if (oidOf(identifier) === PBES2) {
    const [derivation, scheme] = partsOf(parameters);
    const [cipher, iv] = partsOf(scheme);
    const name = known(PBES2_CIPHERS, cipher);
    return decrypt(name, await pbkdf2Key(derivation, password, getCipherInfo(name)?.keyLength), contentOf(iv), sealed);
  }
  const { name, keyBytes } = known(OLD_CIPHERS, identifier);
  const [salt, iterations] = partsOf(parameters);
  const key = await oldKey("sha1", password, salt, iterations, Purpose.key, keyBytes);
  const iv = await oldKey("sha1", password, salt, iterations, Purpose.iv, OLD_IV_BYTES);
  return name === "rc2" ? decryptRc2(key, iv, sealed) : decrypt(name, key, iv, sealed);
}

function decrypt(name: string, key: Buffer, iv: Buffer, sealed: Buffer): Buffer | undefined {
  const decipher = createDecipheriv(name, key, iv);
  try {
    return Buffer.concat([decipher.update(sealed), decipher.final()]);
  } catch {
    return undefined;
  }
}

/** Java 8 and OpenSSL 1 seal certificates with RC2, which Node has dropped. */
async function decryptRc2(key: Buffer, iv: Buffer, sealed: Buffer): Promise<Buffer | undefined> {
  const { rc2, util } = (await import("node-forge")).default;
  const decipher = rc2.createDecryptionCipher(key.toString("latin1"), key.length * 8);
  decipher.start(iv.toString("latin1"));
  decipher.update(util.createBuffer(sealed.toString("latin1")));
  return decipher.finish() ? Buffer.from(decipher.output.getBytes(), "latin1") : undefined;
}
