/** Values as text and as JSON. */
import type { Stat } from "../protocol/records.ts";
import { hex } from "../protocol/zxid.ts";
import { kindOf } from "./arguments.ts";
import { BadArgumentsError, BadValueError, messageOf } from "./errors.ts";
import type { NodeData } from "./requests.ts";

export interface NodeText {
  readonly text: string;
  readonly stat: Stat;
}

export interface NodeJSON<T = unknown> {
  readonly value: T;
  readonly stat: Stat;
}

export type StatJSON = { readonly [Field in keyof Stat]: Stat[Field] extends bigint ? string : number };

/** A Stat that `JSON.stringify` accepts. Zxids and the owner become hex strings, as the command line prints them. */
export function statToJSON(stat: Stat): StatJSON {
  const { czxid, mzxid, pzxid, ephemeralOwner } = stat;
  return { ...stat, czxid: hex(czxid), mzxid: hex(mzxid), pzxid: hex(pzxid), ephemeralOwner: hex(ephemeralOwner) };
}

export function decodeText({ data, stat }: NodeData, path: string): NodeText {
  try {
    return { text: new TextDecoder("utf-8", { fatal: true }).decode(data), stat };
  } catch {
    throw new BadValueError({ path }, "the value is not UTF-8 text");
  }
}

export function decodeJSON<T>(node: NodeData, path: string): NodeJSON<T> {
  const { text, stat } = decodeText(node, path);
  try {
    return { value: JSON.parse(text), stat };
  } catch {
    // The parser's own message quotes the value, which may be a secret.
    throw new BadValueError({ path }, text === "" ? "the value is empty, which is not JSON" : "the value is not JSON");
  }
}

export function encodeJSON(value: unknown, path: string): string {
  let text: string | undefined;
  try {
    text = JSON.stringify(value);
  } catch (cause) {
    throw new BadArgumentsError({ path, cause }, `the value has no JSON form: ${messageOf(cause)}`);
  }
  if (text === undefined) throw new BadArgumentsError({ path }, `${kindOf(value)} has no JSON form`);
  return text;
}
