/** The constants and small classes of node-zookeeper-client's API. */
import assert from "node:assert";
import { Permission as Bit, CreateFlag, EventType } from "../protocol/codes.ts";
import type { Reader } from "../protocol/jute.ts";

export const Permission = {
  READ: Bit.read,
  WRITE: Bit.write,
  CREATE: Bit.create,
  DELETE: Bit.delete,
  ADMIN: Bit.admin,
  ALL: Bit.all,
};

export const CreateMode = {
  PERSISTENT: CreateFlag.persistent,
  PERSISTENT_SEQUENTIAL: CreateFlag.persistentSequential,
  EPHEMERAL: CreateFlag.ephemeral,
  EPHEMERAL_SEQUENTIAL: CreateFlag.ephemeralSequential,
};

export class Id {
  static readonly ANYONE_ID_UNSAFE: Id = new Id("world", "anyone");
  static readonly AUTH_IDS: Id = new Id("auth", "");

  constructor(
    readonly scheme: string,
    readonly id: string,
  ) {
    assert(
      typeof scheme === "string" && scheme && typeof id === "string",
      "An Id takes a scheme and an id, as strings.",
    );
  }
}

export class ACL {
  static readonly OPEN_ACL_UNSAFE: ACL[] = [new ACL(Bit.all, Id.ANYONE_ID_UNSAFE)];
  static readonly CREATOR_ALL_ACL: ACL[] = [new ACL(Bit.all, Id.AUTH_IDS)];
  static readonly READ_ACL_UNSAFE: ACL[] = [new ACL(Bit.read, Id.ANYONE_ID_UNSAFE)];

  constructor(
    readonly permission: number,
    readonly id: Id,
  ) {
    assert(typeof permission === "number" && id instanceof Id, "An ACL takes a sum of Permission bits and an Id.");
  }
}

export class State {
  static readonly DISCONNECTED: State = new State("DISCONNECTED", 0);
  static readonly SYNC_CONNECTED: State = new State("SYNC_CONNECTED", 3);
  static readonly AUTH_FAILED: State = new State("AUTH_FAILED", 4);
  static readonly CONNECTED_READ_ONLY: State = new State("CONNECTED_READ_ONLY", 5);
  static readonly SASL_AUTHENTICATED: State = new State("SASL_AUTHENTICATED", 6);
  static readonly EXPIRED: State = new State("EXPIRED", -122);

  constructor(
    readonly name: string,
    readonly code: number,
  ) {}

  getName(): string {
    return this.name;
  }

  getCode(): number {
    return this.code;
  }

  toString(): string {
    return `${this.name}[${this.code}]`;
  }
}

export class Event {
  static readonly NODE_CREATED: number = EventType.created;
  static readonly NODE_DELETED: number = EventType.deleted;
  static readonly NODE_DATA_CHANGED: number = EventType.dataChanged;
  static readonly NODE_CHILDREN_CHANGED: number = EventType.childrenChanged;

  constructor(
    readonly type: number,
    readonly name: string,
    readonly path: string,
  ) {}

  getType(): number {
    return this.type;
  }

  getName(): string {
    return this.name;
  }

  getPath(): string {
    return this.path;
  }

  toString(): string {
    return `${this.name}[${this.type}]@${this.path}`;
  }
}

/** Each 64-bit number is a Buffer of eight bytes, big-endian. */
export interface Stat {
  czxid: Buffer;
  mzxid: Buffer;
  ctime: Buffer;
  mtime: Buffer;
  version: number;
  cversion: number;
  aversion: number;
  ephemeralOwner: Buffer;
  dataLength: number;
  numChildren: number;
  pzxid: Buffer;
}

/** @internal */
export function readStat(reader: Reader): Stat {
  const long = (): Buffer => Buffer.from(reader.bytes.subarray(reader.skip(8), reader.offset));
  const [czxid, mzxid, ctime, mtime] = [long(), long(), long(), long()];
  const versions = { version: reader.int(), cversion: reader.int(), aversion: reader.int() };
  const rest = { ephemeralOwner: long(), dataLength: reader.int(), numChildren: reader.int(), pzxid: long() };
  return { czxid, mzxid, ctime, mtime, ...versions, ...rest };
}
