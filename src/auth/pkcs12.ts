/** PKCS12 stores. Node reads only those that hold a key, refuses those of Java 8, and would trust every authority in them. */
import { createPrivateKey, type KeyObject, X509Certificate } from "node:crypto";
import { contentOf, type Der, encodingOf, numberOf, oidOf, parseDer, partsOf } from "./der.ts";
import { isSignedWith, type Password, unseal } from "./pkcs12-ciphers.ts";
import { type StoreContents, WRONG_PASSWORD } from "./store-contents.ts";

const PLAIN_DATA = "1.2.840.113549.1.7.1";
const KEY_BAG = "1.2.840.113549.1.12.10.1.1";
const SEALED_KEY_BAG = "1.2.840.113549.1.12.10.1.2";
const CERTIFICATE_BAG = "1.2.840.113549.1.12.10.1.3";
const LOCAL_KEY_ID = "1.2.840.113549.1.9.21";
const JAVA_TRUST = "2.16.840.1.113894.746875.1.1";

interface Bag {
  readonly type: string;
  readonly value: Der;
  readonly attributes: readonly string[];
}

class WrongPassword extends Error {}

export async function parsePkcs12(bytes: Buffer, passwordText: string): Promise<StoreContents> {
  try {
    return await readContents(bytes, passwordText);
  } catch (error) {
    if (error instanceof WrongPassword) throw new Error(WRONG_PASSWORD);
    const { message } = error as Error;
    throw new Error(`it is not sound PKCS12 (${message}). A certificate or key in DER must be converted to PEM`);
  }
}

async function readContents(bytes: Buffer, passwordText: string): Promise<StoreContents> {
  const [version, safe, macData] = partsOf(parseDer(bytes));
  numberOf(version);
  const content = contentOf(partsOf(safe)[1]);
  const password = await fittingForm(passwordText, macData, content);

  // Other kinds of bag, such as Java's secret keys, are of no use to TLS.
  const bags: Bag[] = [];
  for (const part of partsOf(parseDer(content))) bags.push(...(await bagsIn(part, password)));
  const entries = bags
    .filter(({ type }) => type === CERTIFICATE_BAG)
    .map(({ value, attributes }) => ({ attributes, x509: new X509Certificate(contentOf(partsOf(value)[1])) }));
  // keytool marks the certificates that it trusts, and openssl does not.
  const marked = entries.filter(({ attributes }) => attributes.includes(JAVA_TRUST));
  const trusted = marked.length > 0 ? marked : entries.filter(({ attributes }) => !attributes.includes(LOCAL_KEY_ID));
  const keyBags = bags.filter(({ type }) => type === KEY_BAG || type === SEALED_KEY_BAG);
  return {
    keys: () => Promise.all(keyBags.map((bag) => keyIn(bag, password))),
    certificates: entries.map(({ x509 }) => x509),
    trusted: trusted.map(({ x509 }) => x509),
    revocationLists: [],
  };
}

/** Programs disagree on whether the empty password has a zero at its end. */
async function fittingForm(text: string, macData: Der | undefined, content: Buffer): Promise<Password> {
  const usual = { utf8: Buffer.from(text), wide: Buffer.from(`${text}\0`, "utf16le").swap16() };
  for (const form of text === "" ? [usual, { ...usual, wide: Buffer.alloc(0) }] : [usual]) {
    if (!macData || (await isSignedWith(form, macData, content))) return form;
  }
  throw new WrongPassword();
}

async function bagsIn(part: Der, password: Password): Promise<Bag[]> {
  const [type, wrapped] = partsOf(part);
  const open = (): Promise<Buffer | undefined> => {
    const [, algorithm, sealed] = partsOf(partsOf(partsOf(wrapped)[0])[1]);
    return unseal(password, algorithm, contentOf(sealed));
  };
  const content = oidOf(type) === PLAIN_DATA ? contentOf(wrapped) : await open();
  if (!content) throw new WrongPassword();
  return partsOf(parseDer(content))
    .map(partsOf)
    .map(([bagType, value, attributes]) => ({
      type: oidOf(bagType),
      value: partsOf(value)[0],
      attributes: attributes ? partsOf(attributes).map((attribute) => oidOf(partsOf(attribute)[0])) : [],
    }));
}

async function keyIn({ type, value }: Bag, password: Password): Promise<KeyObject> {
  const [algorithm, sealed] = partsOf(value);
  const key = type === KEY_BAG ? encodingOf(value) : await unseal(password, algorithm, contentOf(sealed));
  if (!key) throw new Error(WRONG_PASSWORD);
  return createPrivateKey({ key, format: "der", type: "pkcs8" });
}
