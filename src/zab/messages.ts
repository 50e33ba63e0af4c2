/**
 * What servers tell each other, besides batches. A later version may append fields and add messages: surplus bytes
 * and unknown types are ignored, so that an ensemble can be upgraded one server at a time.
 */
import { type EpochStart, readEpochs, writeEpochs } from "../contracts/epochs.ts";
import { beginFrame, endFrame, type Frame } from "../contracts/frames.ts";
import { MalformedError, type Reader, type Writer } from "../protocol/jute.ts";

/** It rises only with a change that an older server could not ignore. What is merely new is a `Feature`. */
export const PROTOCOL_VERSION = 1;
export const OLDEST_PROTOCOL_VERSION = 1;

interface FieldTypes {
  bool: boolean;
  int: number;
  count: number;
  zxid: bigint;
  text: string;
  bytes: Buffer;
  epochs: readonly EpochStart[];
}

type Schema = Record<string, keyof FieldTypes>;

/** Each message has a type, its fields, and any that were appended later. Those read as zero or empty from an older server. */
const MESSAGES = {
  /**
   * This opens every link. `member` is the sender's own server line, for peers that do not know it yet. `process` is a random
   * number that tells apart two processes with one id.
   */
  hello: [16, { version: "int", id: "int", member: "text" }, { features: "int", process: "int" }],

  // These go over the election port, to whoever dialled.
  status: [
    17,
    {
      id: "int",
      state: "int",
      dataState: "int",
      acceptedEpoch: "int",
      last: "zxid",
      clusterId: "text",
      leader: "int",
      leaderLine: "text",
    },
    {
      features: "int",
      process: "int",
      /** The process that answers the sender at the address of the receiver's id. */
      processAtYourAddress: "int",
      expectsHistory: "bool",
      committed: "zxid",
      epochs: "epochs",
      quorumRule: "text",
      /** These three are the sender's `Capacity`. */
      treeBytes: "count",
      treeHeapBytes: "count",
      transactionBytes: "count",
    },
  ],
  /** A process that finds its id taken sends this without an address. With one, it is passed on to the id's rightful user. */
  idClash: [18, { address: "text" }],

  /** A server sends this on both ports from within a long step, in which no heartbeat can be sent. */
  busy: [19, {}],

  /** A learner names the server that it is for, and the leader the one that it is from. */
  relay: [24, { server: "int", payload: "bytes" }],

  // A learner sends these over the quorum port.
  /** FOLLOWERINFO, and OBSERVERINFO too. It has the last zxid, which ZooKeeper sends only with ACKEPOCH. */
  followerInfo: [
    32,
    {
      dataState: "int",
      acceptedEpoch: "int",
      acceptedLeader: "int",
      last: "zxid",
      commit: "zxid",
      clusterId: "text",
      loggedClusterId: "text",
      needsSnapshot: "bool",
    },
    { committed: "zxid", epochs: "epochs" },
  ],
  /** The learner has accepted the epoch, on disk. */
  ackEpoch: [33, {}, { noticeEpoch: "int", notices: "count", heardCommit: "zxid" }],
  ack: [34, { zxid: "zxid" }],
  pong: [35, { round: "count", applied: "zxid", digest: "int" }],
  request: [36, { payload: "bytes" }],
  barrier: [37, { id: "count" }],
  /** It was told to stop, so the end of its link is no cause for a warning. */
  leaving: [47, {}],

  // The leader sends these over the quorum port. DIFF is a run of batches, TRUNC a batch that differs from the learner's,
  // and NEWLEADER the batch that opens the epoch, so those three need no message.
  /** NEWEPOCH in the paper, and LEADERINFO in ZooKeeper. */
  newEpoch: [48, { epoch: "int" }],
  snap: [49, { zxid: "zxid", clusterId: "text", membership: "text", forced: "bool" }, { epochs: "epochs" }],
  snapChunk: [50, { chunk: "bytes" }],
  snapEnd: [51, {}],
  commit: [52, { zxid: "zxid" }],
  upToDate: [53, { origin: "int" }, { noticeEpoch: "int", notices: "count" }],
  heartbeat: [54, { round: "count", commit: "zxid" }, { notices: "count" }],
  barrierPoint: [55, { id: "count", zxid: "zxid" }],
  notice: [56, { payload: "bytes" }],
  handover: [57, { successor: "int", zxid: "zxid" }],
  refuse: [58, { reason: "text" }],
  diverged: [59, { zxid: "zxid" }],
} as const satisfies Record<string, readonly [number, Schema, Schema?]>;

type Name = keyof typeof MESSAGES;
type Fields<S> = { readonly [Key in keyof S]: FieldTypes[S[Key] & keyof FieldTypes] };
type Appended<Row> = Row extends readonly [number, Schema, infer S] ? Fields<S> : unknown;
export type MessageOf<N extends Name> = { readonly type: N } & Fields<(typeof MESSAGES)[N][1]> &
  Appended<(typeof MESSAGES)[N]>;
export type Message = { [N in Name]: MessageOf<N> }[Name];

interface Codec<T> {
  readonly absent: T;
  read(from: Reader): T;
  write(to: Writer, value: T): void;
}

const CODECS: { [T in keyof FieldTypes]: Codec<FieldTypes[T]> } = {
  bool: { absent: false, read: (from) => from.bool(), write: (to, value) => to.bool(value) },
  int: { absent: 0, read: (from) => from.int(), write: (to, value) => to.int(value) },
  count: { absent: 0, read: (from) => from.safeLong(), write: (to, value) => to.safeLong(value) },
  zxid: { absent: 0n, read: (from) => from.long(), write: (to, value) => to.long(value) },
  text: { absent: "", read: (from) => present(from.string()), write: (to, value) => to.string(value) },
  bytes: { absent: Buffer.alloc(0), read: (from) => present(from.buffer()), write: (to, value) => to.buffer(value) },
  epochs: { absent: [], read: readEpochs, write: writeEpochs },
};

interface Layout {
  readonly name: string;
  readonly code: number;
  readonly fields: readonly (Codec<unknown> & { readonly key: string; readonly isAppended: boolean })[];
}

const LAYOUTS: Layout[] = Object.entries<readonly [number, Schema, Schema?]>(MESSAGES).map(
  ([name, [code, schema, appended = {}]]) => ({
    name,
    code,
    fields: Object.entries({ ...schema, ...appended }).map(([key, type]) => ({
      key,
      isAppended: key in appended,
      ...CODECS[type],
    })),
  }),
);
const BY_NAME = new Map(LAYOUTS.map((layout) => [layout.name, layout]));
const BY_CODE = new Map(LAYOUTS.map((layout) => [layout.code, layout]));

export function writeMessage(out: Writer, message: Message): void {
  const { code, fields } = BY_NAME.get(message.type) as Layout;
  const start = beginFrame(out, code);
  for (const { key, write } of fields) write(out, (message as Record<string, unknown>)[key]);
  endFrame(out, start);
}

export function readMessage({ type, payload }: Frame): Message | undefined {
  const layout = BY_CODE.get(type);
  if (!layout) return undefined;
  const message: Record<string, unknown> = { type: layout.name };
  for (const { key, read, isAppended, absent } of layout.fields) {
    message[key] = isAppended && payload.remaining === 0 ? absent : read(payload);
  }
  return message as Message;
}

function present<T>(value: T | null): T {
  if (value === null) throw new MalformedError("a field is null");
  return value;
}
