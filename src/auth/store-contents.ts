import type { KeyObject, X509Certificate } from "node:crypto";

export interface StoreContents {
  /** Decrypts them, which a trust store never needs. */
  keys(): KeyObject[] | Promise<KeyObject[]>;
  readonly certificates: readonly X509Certificate[];
  /** The certificates that stand alone, and not in the chain of a key. */
  readonly trusted: readonly X509Certificate[];
  /** As PEM. */
  readonly revocationLists: readonly string[];
}

export const WRONG_PASSWORD = "the password is wrong or missing, or the file is damaged";
