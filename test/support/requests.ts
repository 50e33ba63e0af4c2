/** Every request of the client protocol with the decoder of its reply. Nothing is validated: tests send nonsense. */
import { CreateFlag, Op, Xid } from "../../src/protocol/codes.ts";
import { type Reader, Writer } from "../../src/protocol/jute.ts";
import {
  type Acl,
  OPEN_ACL,
  readAcl,
  readIdentity,
  readStat,
  type Stat,
  writeAcl,
} from "../../src/protocol/records.ts";

export interface Request<Value = unknown> {
  readonly op: number;
  readonly body: Buffer;
  /** For the requests that have a reserved one. */
  readonly xid?: number;
  readonly decode: (reader: Reader) => Value;
}

type Path = string | null;
type Data = Buffer | string | null;

export function request<Value = undefined>(
  op: number,
  body: Writer | Buffer = Buffer.alloc(0),
  decode: (reader: Reader) => Value = () => undefined as Value,
): Request<Value> {
  return { op, body: body instanceof Writer ? body.written() : body, decode };
}

const at = (path: Path) => new Writer().string(path);
const bytes = (data: Data) => (typeof data === "string" ? Buffer.from(data) : data);
const withAcl = (writer: Writer, acl: readonly Acl[] | null) => (acl ? writeAcl(writer, acl) : writer.int(-1));
const readPath = (reader: Reader) => reader.string() as string;
/** Sorted, since the protocol gives them no order. */
const readNames = (reader: Reader) => reader.list(readPath).sort();
const readCreated = (reader: Reader) => ({ path: readPath(reader), stat: readStat(reader) });
const readData = (reader: Reader) => ({ data: reader.buffer(), stat: readStat(reader) });

export interface CreateOptions {
  flags?: number;
  acl?: readonly Acl[] | null;
}

function createBody(path: Path, data: Data, { flags = 0, acl = OPEN_ACL }: CreateOptions): Writer {
  return withAcl(at(path).buffer(bytes(data)), acl).int(flags);
}

export const create = (path: Path, data: Data = "", options: CreateOptions = {}) =>
  request(Op.create, createBody(path, data, options), readPath);
export const create2 = (path: Path, data: Data = "", options: CreateOptions = {}) =>
  request(Op.create2, createBody(path, data, options), readCreated);
export const createContainer = (path: Path, data: Data = "", options: CreateOptions = {}) =>
  request(Op.createContainer, createBody(path, data, { flags: CreateFlag.container, ...options }), readCreated);
export const createTTL = (path: Path, data: Data, ttl: number, options: CreateOptions = {}) =>
  request(Op.createTTL, createBody(path, data, { flags: CreateFlag.ttl, ...options }).safeLong(ttl), readCreated);
export const remove = (path: Path, version = -1) => request(Op.delete, at(path).int(version));
export const check = (path: Path, version = -1) => request(Op.check, at(path).int(version));
export const setData = (path: Path, data: Data, version = -1) =>
  request(Op.setData, at(path).buffer(bytes(data)).int(version), readStat);
export const setAcl = (path: Path, acl: readonly Acl[] | null, version = -1) =>
  request(Op.setACL, withAcl(at(path), acl).int(version), readStat);

export const checkNotExists = (path: Path, version = -1) => request(Op.checkNotExists, at(path).int(version));
export const createIfNotExists = (path: Path, data: Data = "", options: CreateOptions = {}) =>
  request(Op.createIfNotExists, createBody(path, data, options), readPath);
export const removeRecursive = (path: Path, limit = -1) => request(Op.removeRecursive, at(path).int(limit));
export const deleteRecursive = (path: Path, limit = -1, asOf = -1n) =>
  request(Op.deleteRecursive, at(path).int(limit).long(asOf), (reader) => reader.int());

export const exists = (path: Path, watch = false) => request(Op.exists, at(path).bool(watch), readStat);
export const getData = (path: Path, watch = false) => request(Op.getData, at(path).bool(watch), readData);
export const getChildren = (path: Path, watch = false) => request(Op.getChildren, at(path).bool(watch), readNames);
export const getChildren2 = (path: Path, watch = false) =>
  request(Op.getChildren2, at(path).bool(watch), (reader) => ({ children: readNames(reader), stat: readStat(reader) }));
export const filteredList = (path: Path, filter: number, watch = false) =>
  request(Op.filteredList, at(path).bool(watch).byte(filter), getChildren2(path).decode);
export const getAcl = (path: Path) =>
  request(Op.getACL, at(path), (reader) => ({ acl: readAcl(reader), stat: readStat(reader) }));
export const getEphemerals = (prefix: Path) => request(Op.getEphemerals, at(prefix), readNames);
export const getAllChildrenNumber = (path: Path) =>
  request(Op.getAllChildrenNumber, at(path), (reader) => reader.int());
export const sync = (path: Path = "/") => request(Op.sync, at(path), (reader) => reader.string());
export const whoAmI = () => request(Op.whoAmI, undefined, (reader) => reader.list(readIdentity));

export const ping = () => ({ ...request(Op.ping), xid: Xid.ping });
export const closeSession = () => request(Op.closeSession);
export const addAuth = (scheme: string, credentials: Data) => ({
  ...request(Op.auth, new Writer().int(0).string(scheme).buffer(bytes(credentials))),
  xid: Xid.auth,
});
export const reconfig = (change: { joining?: string; leaving?: string; members?: string; from?: bigint }) => {
  const { joining = null, leaving = null, members = null, from = -1n } = change;
  return request(Op.reconfig, new Writer().string(joining).string(leaving).string(members).long(from), readData);
};

export const addWatch = (path: Path, mode: number) =>
  request(Op.addWatch, at(path).int(mode), (reader) => reader.int());
export const checkWatches = (path: Path, type: number) => request(Op.checkWatches, at(path).int(type));
export const removeWatches = (path: Path, type: number) => request(Op.removeWatches, at(path).int(type));

export type WatchLists = Partial<Record<"data" | "exists" | "children" | "persistent" | "recursive", string[]>>;

/** It is setWatches2 if one of the last two lists is given. */
export function setWatches(lastZxid: bigint, lists: WatchLists): Request<undefined> {
  const { data, exists, children, persistent, recursive } = lists;
  const extended = persistent || recursive;
  const body = new Writer().long(lastZxid);
  for (const paths of [data, exists, children, ...(extended ? [persistent, recursive] : [])]) {
    body.list(paths ?? [], (writer, path) => writer.string(path));
  }
  return { ...request(extended ? Op.setWatches2 : Op.setWatches, body), xid: Xid.setWatches };
}

export interface PartResult {
  type: number;
  code: number;
  value?: string | number | string[] | Stat | ReturnType<typeof readCreated> | ReturnType<typeof readData>;
}

const partDecoders: Record<number, (reader: Reader) => PartResult["value"]> = {
  [Op.create]: readPath,
  [Op.create2]: readCreated,
  [Op.setData]: readStat,
  [Op.getData]: readData,
  [Op.getChildren]: readNames,
  [Op.exists]: readStat,
  [Op.getChildren2]: (reader) => getChildren2("").decode(reader).children,
  [Op.createIfNotExists]: readPath,
  [Op.deleteRecursive]: (reader) => reader.int(),
  [Op.error]: (reader) => reader.int(),
};

function readParts(reader: Reader): PartResult[] {
  const results: PartResult[] = [];
  for (;;) {
    const [type, done, code] = [reader.int(), reader.bool(), reader.int()];
    if (done) return results;
    results.push({ type, code, value: code === 0 || type === Op.error ? partDecoders[type]?.(reader) : undefined });
  }
}

function joinParts(parts: Request[]): Writer {
  const body = new Writer();
  for (const part of parts) body.int(part.op).bool(false).int(-1).raw(part.body);
  return body.int(-1).bool(true).int(-1);
}

export const multi = (parts: Request[]) => request(Op.multi, joinParts(parts), readParts);
export const multiRead = (parts: Request[]) => request(Op.multiRead, joinParts(parts), readParts);
