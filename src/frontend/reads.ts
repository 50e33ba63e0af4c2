import type { Authority } from "../auth/authority.ts";
import { Code, Op, Permission } from "../protocol/codes.ts";
import { MalformedError, type Reader, type Writer } from "../protocol/jute.ts";
import { ListFilter } from "../protocol/keeper.ts";
import { writeAcl, writeIdentity } from "../protocol/records.ts";
import { Field, Kind, NO_NODE, type Nodes } from "../tree/nodes.ts";
import type { Call } from "./call.ts";
import { type DiscoverySettings, discoverExtensions } from "./extensions/discovery.ts";
import type { Handlers } from "./responder.ts";
import type { Watches } from "./watches.ts";

/** A multiRead stops here, since a small one could otherwise ask for any amount. */
const MAX_MULTI_READ_BYTES = 64 * 1024 * 1024;
/** A child that a filter leaves out takes time too, and counts as this much of the reply. */
const LEFT_OUT_BYTES = 8;
/** ZooKeeper has only the first two. */
const MULTI_READ_PARTS: readonly number[] = [Op.getData, Op.getChildren, Op.exists, Op.getChildren2, Op.filteredList];

function access(call: Call, node: number, permission: number = Permission.read): number {
  if (node === NO_NODE) return Code.NoNode;
  return call.permits(node, permission) ? Code.Ok : Code.NoAuth;
}

function writeDataAndStat(nodes: Nodes, node: number, out: Writer): void {
  nodes.writeData(node, out);
  nodes.writeStat(node, out);
}

function readFilter(op: number, body: Reader): number {
  const filter = op === Op.filteredList ? body.byte() : ListFilter.all;
  if (filter < ListFilter.all || filter > ListFilter.ephemeral) throw new MalformedError(`unknown filter ${filter}`);
  return filter;
}

/** Returns how many the filter has left out. */
function writeChildren({ tree: { nodes }, pulse }: Call, node: number, filter: number, out: Writer): number {
  const countAt = out.reserve(4);
  const wantsEphemerals = filter === ListFilter.ephemeral;
  let leftOut = 0;
  for (let child = nodes.get(node, Field.firstChild); child !== NO_NODE; child = nodes.get(child, Field.nextSibling)) {
    pulse();
    if (filter !== ListFilter.all && (nodes.get(child, Field.kind) === Kind.ephemeral) !== wantsEphemerals) leftOut++;
    else nodes.writeName(child, out);
  }
  out.view.setInt32(countAt, nodes.get(node, Field.numChildren) - leftOut);
  return leftOut;
}

function getData(call: Call, watches: Watches, settings: DiscoverySettings): number {
  const node = call.readNode();
  const watch = call.body.bool();
  const code = access(call, node);
  if (code !== Code.Ok) return code === Code.NoNode ? discoverExtensions(call, watch, settings) : code;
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

function getChildren(call: Call, watches: Watches, op: number): number {
  const node = call.readNode();
  const watch = call.body.bool();
  const filter = readFilter(op, call.body);
  const code = access(call, node);
  if (code !== Code.Ok) return code;
  if (watch) watches.add("children", call.connection, call.path);
  const out = call.reply();
  writeChildren(call, node, filter, out);
  if (op !== Op.getChildren) call.tree.nodes.writeStat(node, out);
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
  const parts: { type: number; node: number; filter: number }[] = [];
  for (let type = nextPart(call.body); type !== undefined; type = nextPart(call.body)) {
    const node = call.readNode();
    call.body.bool();
    parts.push({ type, node, filter: readFilter(type, call.body) });
  }
  const { nodes } = call.tree;
  const out = call.reply();
  let leftOut = 0;
  for (const { type, node, filter } of parts) {
    call.pulse();
    const isFull = call.replyBytes + leftOut * LEFT_OUT_BYTES > MAX_MULTI_READ_BYTES;
    const code = isFull ? Code.MarshallingError : access(call, node);
    // ZooKeeper puts an error in the place of a part that fails. ClickHouse needs the part itself, without a body.
    if (code !== Code.Ok && !call.connection.isKeeperClient) out.int(Op.error).bool(false).int(code);
    else out.int(type === Op.filteredList ? Op.getChildren2 : type).bool(false);
    out.int(code);
    if (code !== Code.Ok) continue;
    if (type === Op.getData) nodes.writeData(node, out);
    else if (type !== Op.exists) leftOut += writeChildren(call, node, filter, out);
    if (type !== Op.getChildren) nodes.writeStat(node, out);
  }
  out.int(-1).bool(true).int(-1);
  return Code.Ok;
}

function nextPart(body: Reader): number | undefined {
  const type = body.int();
  const done = body.bool();
  body.int();
  if (done) return undefined;
  if (!MULTI_READ_PARTS.includes(type)) throw new MalformedError(`a multiRead cannot hold opcode ${type}`);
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

export function readHandlers(watches: Watches, authority: Authority, settings: DiscoverySettings) {
  return {
    getData: (call) => getData(call, watches, settings),
    exists: (call) => exists(call, watches),
    getChildren: (call) => getChildren(call, watches, Op.getChildren),
    getChildren2: (call) => getChildren(call, watches, Op.getChildren2),
    filteredList: (call) => getChildren(call, watches, Op.filteredList),
    getACL: (call) => getAcl(call, authority),
    getAllChildrenNumber,
    getEphemerals,
    multiRead,
    ping: () => Code.Ok,
    sync,
    whoAmI: (call) => whoAmI(call, authority),
  } satisfies Partial<Handlers>;
}
