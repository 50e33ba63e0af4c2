/** One change as a line of `zabra log`. */
import { isUtf8 } from "node:buffer";
import { markOf } from "../../apache/format.ts";
import { printable } from "../../base/printable.ts";
import { Code } from "../../protocol/codes.ts";
import { hex } from "../../protocol/zxid.ts";
import type { Change, Create, Transaction } from "../../tree/logged-changes.ts";
import { Kind } from "../../tree/nodes.ts";

type Details = Record<string, unknown>;

const CODE_NAMES = new Map<number, string>(Object.entries(Code).map(([name, code]) => [code, name]));

export function textLine(transaction: Transaction, change: Change, values: boolean): string {
  const { time, zxid, session, type, path, ...details } = fieldsOf(transaction, change, values);
  const words = [time, zxid, `session ${session}`, type];
  if (typeof path === "string") words.push(/[\s"]/.test(path) ? JSON.stringify(path) : path);
  for (const [name, value] of Object.entries(details)) {
    if (value === undefined) continue;
    const isWord = typeof value === "string" && name !== "data";
    words.push(value === true ? name : `${name}=${isWord ? value : JSON.stringify(value)}`);
  }
  return printable(words.join(" "));
}

/** What `printable` escapes can stand only in strings, where its escapes are JSON's own. */
export function jsonLine(transaction: Transaction, change: Change, values: boolean): string {
  return printable(JSON.stringify(fieldsOf(transaction, change, values)));
}

function fieldsOf(transaction: Transaction, change: Change, values: boolean): Details {
  const { time, zxid, session, multi, changes } = transaction;
  const isClosing = changes[0].type === "closeSession" && change !== changes[0];
  return {
    time: new Date(time).toJSON(),
    zxid: hex(zxid),
    session: hex(session),
    type: change.type,
    path: "path" in change ? change.path : undefined,
    ...(change.type === "create" && modeOf(change, session)),
    ...("version" in change && { version: change.version }),
    ...("data" in change && { bytes: change.data?.length ?? 0, ...(values && dataOf(change.data)) }),
    ...("acl" in change && values && { acl: change.acl }),
    ...(change.type === "createSession" && { timeout: change.timeout }),
    ...(change.type === "closeSession" && change.expired && { expired: true }),
    ...(change.type === "error" && { code: CODE_NAMES.get(change.code) ?? String(change.code) }),
    in: multi ? "multi" : isClosing ? "closeSession" : undefined,
  };
}

function modeOf({ owner }: Create, session: bigint): Details {
  if (owner === 0n) return {};
  const mark = owner === session ? undefined : markOf(owner);
  if (!mark) return { ephemeral: true };
  return mark.kind === Kind.container ? { container: true } : { ttl: Number(mark.ttl) };
}

function dataOf(data: Buffer | null): Details {
  return data && !isUtf8(data) ? { base64: data.toString("base64") } : { data: data?.toString() ?? null };
}
