import type { Chroot } from "../client/address.ts";
import type { Request } from "../client/call.ts";
import { writeParts } from "../client/multi.ts";
import * as requests from "../client/requests.ts";
import { Op } from "../protocol/codes.ts";
import type { Reader } from "../protocol/jute.ts";
import { STAT_BYTES } from "../protocol/records.ts";
import {
  type Callback,
  checkCallback,
  checkPath,
  creating,
  type NodeDetail,
  removing,
  settingData,
  versionOf,
} from "./arguments.ts";
import { Exception } from "./exception.ts";
import type { Stat } from "./records.ts";

/** `type` is the part's opcode. When the transaction fails, each part has -1 there, and an `err`. */
export interface TransactionResult {
  type: number;
  path?: string;
  stat?: Stat;
  err?: number;
}

type Send = (request: Request<TransactionResult[]>, callback: Callback<[TransactionResult[]]>) => void;

/** Collects parts, of which `commit` does all or none. */
export class Transaction {
  private readonly parts: Request<unknown>[] = [];

  /** @internal */
  constructor(
    private readonly chroot: Chroot,
    private readonly send: Send,
  ) {}

  create(path: string, ...details: NodeDetail[]): this {
    return this.add(path, creating(this.chroot, details)(path));
  }

  setData(path: string, data: Buffer | null, version?: number): this {
    return this.add(path, settingData(this.chroot, path, data, version));
  }

  check(path: string, version?: number): this {
    return this.add(path, requests.versioned(Op.check, this.chroot, path, versionOf(version)));
  }

  remove(path: string, version?: number): this {
    return this.add(path, removing(this.chroot, path, version));
  }

  commit(callback: Callback<[results: TransactionResult[]]>): void {
    checkCallback(callback);
    const sent = [...this.parts];
    const request: Request<TransactionResult[]> = {
      op: Op.multi,
      write: (writer) => writeParts(writer, sent),
      read: (reader) => sent.map((part) => readResult(reader, part)),
    };
    this.send(request, (error, results) => {
      const code = results?.find(({ err }) => err)?.err;
      callback(code ? Exception.create(code) : error, results);
    });
  }

  private add(path: string, part: Request<unknown>): this {
    checkPath(path);
    this.parts.push(part);
    return this;
  }
}

function readResult(reader: Reader, part: Request<unknown>): TransactionResult {
  const [type] = [reader.int(), reader.bool(), reader.int()];
  if (type === Op.error) return { type, err: reader.int() };
  const result = part.read(reader);
  if (type === Op.create2) reader.skip(STAT_BYTES);
  if (type === Op.setData) return { type, stat: result as Stat };
  return typeof result === "string" ? { type, path: result } : { type };
}
