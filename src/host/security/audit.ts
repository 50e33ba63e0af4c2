/** `audit.enable`: one line for each change, with ZooKeeper's names for fields and operations. */
import type { Authority } from "../../auth/authority.ts";
import { printable } from "../../base/printable.ts";
import type { AuditEntry } from "../../contracts/audit.ts";
import type { Log } from "../../contracts/host.ts";
import { Code, Op, Permission } from "../../protocol/codes.ts";
import type { Acl } from "../../protocol/records.ts";
import type { ServerLog } from "../log.ts";
import type { AuditFile } from "./audit-file.ts";

const OPERATIONS = new Map<number, string>([
  ...Object.entries(Op).map(([name, op]) => [op, name.replace(/^(create|delete)(2|TTL|Container)$/, "$1")] as const),
  [Op.setACL, "setAcl"],
  [Op.multi, "multiOperation"],
]);
const ERRORS = new Map<number, string>(Object.entries(Code).map(([name, code]) => [code, name]));
const PERMISSIONS = ["create", "delete", "read", "write", "admin"] as const;
/** A request may be a megabyte of path or ACL. */
const MAX_VALUE_LENGTH = 4096;

function spellAcl({ scheme, id, perms }: Acl): string {
  const letters = PERMISSIONS.filter((name) => perms & Permission[name]).map((name) => name[0]);
  return `${scheme}:${id}:${letters.join("")}`;
}

/** Quotes keep a client's text from posing as another field. */
function spellValue(value: string): string {
  const cut = value.length > MAX_VALUE_LENGTH ? `${value.slice(0, MAX_VALUE_LENGTH)}…` : value;
  return /^[\w/.:@,-]+$/.test(cut) ? cut : printable(JSON.stringify(cut));
}

export function auditor(authority: Authority, log: Log | ServerLog, file?: AuditFile): (entry: AuditEntry) => void {
  return ({ zxid, session, client, op, path, acl, act, code }) => {
    const logins = authority.whoAmI(client?.identities ?? []).filter(({ scheme }) => scheme !== "ip");
    const fields = {
      session: `0x${BigInt.asUintN(64, session).toString(16)}`,
      user:
        logins.map(({ scheme, id }) => (id ? `${scheme}:${id}` : scheme)).join(",") ||
        (client ? "anonymous" : "server"),
      ip: client?.address,
      operation: act?.name ?? OPERATIONS.get(op) ?? String(op),
      details: act?.details,
      znode: act ? undefined : path,
      acl: acl?.map((entry) => spellAcl({ ...entry, id: authority.nameOf(entry) })).join(","),
      zxid: `0x${BigInt.asUintN(64, zxid).toString(16)}`,
      result: code === Code.Ok ? "success" : "failure",
      error: code === Code.Ok ? undefined : (ERRORS.get(code) ?? String(code)),
    };
    const pairs = Object.entries(fields).flatMap(([key, value]) =>
      value === undefined ? [] : `${key}=${spellValue(value)}`,
    );
    if (file) file.write(pairs.join(" "));
    else if ("audit" in log) log.audit(pairs.join(" "));
    else log.info(`audit ${pairs.join(" ")}`);
  };
}
