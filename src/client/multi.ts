import { Code, Op } from "../protocol/codes.ts";
import { Extension } from "../protocol/extensions.ts";
import { MalformedError, type Reader, type Writer } from "../protocol/jute.ts";
import { type Acl, STAT_BYTES, type Stat } from "../protocol/records.ts";
import type { Chroot } from "./address.ts";
import { checkArray, NODE_KIND } from "./arguments.ts";
import type { Request } from "./call.ts";
import { BadArgumentsError, errorOf, type ZooKeeperError } from "./errors.ts";
import * as keeper from "./keeper-requests.ts";
import type { Value } from "./options.ts";
import * as requests from "./requests.ts";
import { warnOfUnknownOptions } from "./warnings.ts";

export type Operation =
  | ({ readonly op: "create"; readonly path: string; readonly data?: Value } & requests.NodeKind)
  | { readonly op: "setData"; readonly path: string; readonly data: Value; readonly version?: number }
  | { readonly op: "delete" | "check"; readonly path: string; readonly version?: number }
  | { readonly op: "checkNotExists"; readonly path: string }
  | ({ readonly op: "createIfNotExists"; readonly path: string; readonly data?: Value } & keeper.NamedNodeKind)
  | ({ readonly op: "deleteRecursive"; readonly path: string } & keeper.DeleteBounds);

export interface ReadOperation extends keeper.ChildFilter {
  readonly op: "getData" | "getChildren" | "exists";
  readonly path: string;
}

interface ResultByOp {
  create: string;
  setData: Stat;
  delete: undefined;
  check: undefined;
  checkNotExists: undefined;
  createIfNotExists: undefined;
  deleteRecursive: number;
  exists: Stat | null | ZooKeeperError;
  getData: requests.NodeData | ZooKeeperError;
  getChildren: string[] | ZooKeeperError;
}

/** For each part, what the call of that name gives. */
export type Results<Parts extends readonly (Operation | ReadOperation)[]> = {
  -readonly [Index in keyof Parts]: ResultByOp[Parts[Index]["op"]];
};

const FIELDS_BY_OP = new Map([
  ["create", ["op", "path", "data", ...NODE_KIND]],
  ["setData", ["op", "path", "data", "version"]],
  ["delete", ["op", "path", "version"]],
  ["check", ["op", "path", "version"]],
  ["getData", ["op", "path"]],
  ["getChildren", ["op", "path", "only"]],
  ["exists", ["op", "path"]],
  ["checkNotExists", ["op", "path"]],
  ["createIfNotExists", ["op", "path", "data", "ephemeral", "container", "acl"]],
  ["deleteRecursive", ["op", "path", "limit", "asOf"]],
]);

function checkParts<Part extends Operation | ReadOperation>(parts: readonly Part[]): readonly Part[] {
  for (const part of checkArray("the parts", parts)) {
    if (!part) throw new BadArgumentsError({}, "each part must be an object, such as { op, path }");
    const known = FIELDS_BY_OP.get(part.op);
    if (known) warnOfUnknownOptions(`A "${part.op}" part`, part, known);
  }
  return parts;
}

function writePart(chroot: Chroot, part: Operation, defaultAcl: readonly Acl[]): Request<unknown> {
  switch (part.op) {
    case "create":
      return requests.create(chroot, part.path, part.data ?? "", part, defaultAcl);
    case "setData":
      return requests.setData(chroot, part.path, part.data, part.version);
    case "delete":
    case "check":
      return requests.versioned(Op[part.op], chroot, part.path, part.version);
    case "checkNotExists":
      return keeper.checkNotExists(chroot, part.path);
    case "createIfNotExists":
      return keeper.createIfNotExists(chroot, part.path, part.data ?? "", part, defaultAcl);
    case "deleteRecursive":
      return keeper.deleteRecursive(chroot, part.path, part);
    default:
      throw new BadArgumentsError(
        {},
        `each part's op must be "create", "setData", "delete", "check", "checkNotExists", "createIfNotExists" or "deleteRecursive"`,
      );
  }
}

function readPart(chroot: Chroot, { op, path, only }: ReadOperation): Request<unknown> {
  if (op === "getData") return requests.unwatched(Op.getData, chroot, path, requests.readNodeData);
  if (op === "getChildren") return keeper.childNames(chroot, path, only);
  if (op === "exists") return { ...requests.exists(chroot, path), extension: Extension.keeperReads };
  throw new BadArgumentsError({}, `each part's op must be "getData", "getChildren" or "exists"`);
}

export function writeParts(writer: Writer, parts: readonly Request<unknown>[]): void {
  for (const part of parts) part.write(requests.writeMultiHeader(writer, part.op));
  requests.writeMultiHeader(writer, Op.error);
}

function combine<T>(
  op: number,
  makeParts: () => Request<unknown>[],
  refused: (code: number, part: Request<unknown>, index: number) => unknown,
): Request<T> {
  let parts: Request<unknown>[] = [];
  const readResult = (reader: Reader, part: Request<unknown>, index: number): unknown => {
    const type = reader.int();
    if (reader.bool()) throw new MalformedError(`a multi of ${parts.length} parts has only ${index} results`);
    reader.int();
    if (type === Op.error) return refused(reader.int(), part, index);
    const result = part.read(reader);
    if (type === Op.create2) reader.skip(STAT_BYTES);
    return result;
  };
  return {
    op,
    get extension() {
      return parts.flatMap((part) => part.extension ?? []);
    },
    write(writer) {
      parts = makeParts();
      writeParts(writer, parts);
    },
    read: (reader) => parts.map((part, index) => readResult(reader, part, index)) as T,
  };
}

export function multi<T>(chroot: Chroot, parts: readonly Operation[], defaultAcl: readonly Acl[]): Request<T> {
  return combine(
    Op.multi,
    () => checkParts(parts).map((part) => writePart(chroot, part, defaultAcl)),
    (code, { path }, index) => {
      // The parts before the culprit carry Ok.
      if (code !== Code.Ok) throw errorOf(code, path, index);
    },
  );
}

export function multiRead<T>(chroot: Chroot, parts: readonly ReadOperation[]): Request<T> {
  return combine(
    Op.multiRead,
    () => checkParts(parts).map((part) => readPart(chroot, part)),
    (code, { op, path }, index) => (op === Op.exists && code === Code.NoNode ? null : errorOf(code, path, index)),
  );
}
