/** A node's bytes as text, JSON and hex, and back. */
import { printable } from "../../base/printable.ts";

const MAX_INDENT = 40;

export const fromBase64 = (text: string): Uint8Array => Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0));
export const toBase64 = (bytes: Uint8Array): string =>
  btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
export const toHex = (bytes: Uint8Array): string =>
  Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(" ");

/** A space may not split a pair, since `1 2` could mean one byte or two. */
export function fromHex(text: string): Uint8Array {
  const wrong = text.split(/\s+/).find((group) => group.length % 2 || /[^\da-f]/i.test(group));
  if (wrong) {
    throw new Error(`Hex is pairs of the digits 0 to 9 and a to f, as in 01 ff, but here is "${wrong.slice(0, 20)}".`);
  }
  return Uint8Array.from(text.match(/\S\S/g) ?? [], (pair) => Number.parseInt(pair, 16));
}

/** Undefined unless the bytes are UTF-8. */
export function toText(bytes: Uint8Array): string | undefined {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return undefined;
  }
}

/** Escapes control characters, but for those that lay the text out. */
export const visible = (text: string): string => text.replace(/[^\t\r\n]+/g, printable);

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** It moves tokens rather than parse them, which would round large numbers and drop repeated keys. */
export function indentJson(text: string): string {
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (token === "{" || token === "[" || token === ",") return token + newLine();
    if (token === "}" || token === "]") return newLine() + token;
    return token === ":" ? ": " : token.trim();
  });
}

export function hexDump(bytes: Uint8Array): string {
  return Array.from({ length: Math.ceil(bytes.length / 16) }, (_, line) => {
    const row = bytes.subarray(16 * line, 16 * line + 16);
    const letters = String.fromCharCode(...row).replace(/[^ -~]/g, "·");
    return `${(16 * line).toString(16).padStart(6, "0")}  ${toHex(row).padEnd(47)}  ${letters}`;
  }).join("\n");
}
