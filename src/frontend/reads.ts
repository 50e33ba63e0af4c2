import type { Authority } from "../auth/authority.ts";
import { Code, Op, Permission } from "../protocol/codes.ts";
import { MalformedError, type Reader, type Writer } from "../protocol/jute.ts";
import { writeAcl, writeIdentity } from "../protocol/records.ts";
import { Field, NO_NODE, type Nodes } from "../tree/nodes.ts";
import type { Call } from "./call.ts";
import { discoverExtensions } from "./extensions/discovery.ts";
import type { Handlers } from "./responder.ts";
import type { Watches } from "./watches.ts";

/** A multiRead stops here, since a small one could otherwise ask for any amount. */
const MAX_MULTI_READ_BYTES = 64 * 1024 * 1024;

function access(call: Call, node: number, permission: number = Permission.read): number {
  if (node === NO_NODE) return Code.NoNode;
  return call.permits(node, permission) ? Code.Ok : Code.NoAuth;
}

function writeDataAndStat(nodes: Nodes, node: number, out: Writer): void {
  nodes.writeData(node, out);
  nodes.writeStat(node, out);
}

function writeChildren({ tree: { nodes }, pulse }: Call, node: number, out: Writer): void {
  out.int(nodes.get(node, Field.numChildren));
  for (let child = nodes.get(node, Field.firstChild); child !== NO_NODE; child = nodes.get(child, Field.nextSibling)) {
    pulse();
    nodes.writeName(child, out);
  }
}

function getData(call: Call, watches: Watches): number {
  const node = call.readNode();
  const watch = call.body.bool();
  const code = access(call, node);
  if (code !== Code.Ok) return code === Code.NoNode ? discoverExtensions(call, watch) : code;
  if (watch) watches.add("data", call.connection, call.path);
  writeDataAndStat(call.tree.nodes, node, call.reply());
  return Code.Ok;
}

function exists(call: Call, watches: Watches): number {
  const node = call.readNode();
  const watch = call.body.bool();
  const code = access(call, node);
  if (code === Code.NoAuth) return code;
  if (code === Code.NoNode && call.path.includes("\0")) return Code.BadArguments;
  if (watch) watches.add("data", call.connection, call.path);
  if (code === Code.Ok) call.tree.nodes.writeStat(node, call.reply());
  return code;
}

function getChildren(call: Call, watches: Watches, withStat: boolean): number {
  const node = call.readNode();
  const watch = call.body.bool();
  const code = access(call, node);
  if (code !== Code.Ok) return code;
  if (watch) watches.add("children", call.connection, call.path);
  const out = call.reply();
  writeChildren(call, node, out);
  if (withStat) call.tree.nodes.writeStat(node, out);
  return Code.Ok;
}

function getAcl(call: Call, authority: Authority): number {
  const node = call.readNode();
  const code = access(call, node, Permission.read | Permission.admin);
  if (code !== Code.Ok) return code;
  const acl = authority.visible(call.tree.acl(node).entries, call.connection.login.identities);
  call.tree.nodes.writeStat(node, writeAcl(call.reply(), acl));
  return Code.Ok;
}

function getAllChildrenNumber(call: Call): number {
  const node = call.readNode();
  const code = access(call, node);
  if (code === Code.Ok) call.reply().int(call.tree.nodes.get(node, Field.descendants));
  return code;
}

function getEphemerals(call: Call): number {
  const given = call.body.string("latin1") ?? "";
  const prefix = ["", "/"].includes(given.trim()) ? "" : given;
  const { nodes, sessions } = call.tree;
  const out = call.reply();
  const countAt = out.reserve(4);
  let count = 0;
  for (const node of sessions.get(call.connection.session)?.ephemerals ?? []) {
    call.pulse();
    const path = nodes.path(node);
    if (!path.startsWith(prefix)) continue;
    out.byteString(path);
    count++;
  }
  out.view.setInt32(countAt, count);
  return Code.Ok;
}

function multiRead(call: Call): number {
  const parts: { type: number; node: number }[] = [];
  for (let type = nextPart(call.body); type !== undefined; type = nextPart(call.body)) {
    parts.push({ type, node: call.readNode() });
    call.body.bool();
  }
  const out = call.reply();
  for (const { type, node } of parts) {
    call.pulse();
    const code = call.replyBytes > MAX_MULTI_READ_BYTES ? Code.MarshallingError : access(call, node);
    out
      .int(code === Code.Ok ? type : Op.error)
      .bool(false)
      .int(code);
    if (code !== Code.Ok) out.int(code);
    else if (type === Op.getData) writeDataAndStat(call.tree.nodes, node, out);
    else writeChildren(call, node, out);
  }
  out.int(-1).bool(true).int(-1);
  return Code.Ok;
}

function nextPart(body: Reader): number | undefined {
  const type = body.int();
  const done = body.bool();
  body.int();
  if (done) return undefined;
  if (type !== Op.getData && type !== Op.getChildren)
    throw new MalformedError(`a multiRead cannot hold opcode ${type}`);
  return type;
}

function whoAmI(call: Call, authority: Authority): number {
  call.reply().list(authority.whoAmI(call.connection.login.identities), writeIdentity);
  return Code.Ok;
}

/** The pipeline has waited for the barrier before this is called. */
function sync(call: Call): number {
  const path = call.body.buffer();
  call.reply().buffer(path);
  return Code.Ok;
}

export function readHandlers(watches: Watches, authority: Authority) {
  return {
    getData: (call) => getData(call, watches),
    exists: (call) => exists(call, watches),
    getChildren: (call) => getChildren(call, watches, false),
    getChildren2: (call) => getChildren(call, watches, true),
    getACL: (call) => getAcl(call, authority),
    getAllChildrenNumber,
    getEphemerals,
    multiRead,
    ping: () => Code.Ok,
    sync,
    whoAmI: (call) => whoAmI(call, authority),
  } satisfies Partial<Handlers>;
}
