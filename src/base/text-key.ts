import { hash } from "node:crypto";

/** V8 hashes a longer string by its length alone, so a Map of such keys searches through all of that length. */
const LONGEST_HASHED = 16_383;

/** A key for a Map or Set that stands for a client's text, however long. No byte string is taken for a long one's. */
export function keyOf(text: string): string {
  return text.length <= LONGEST_HASHED ? text : `\u0100${hash("sha256", text, "base64")}`;
}
