/** A tree with a leader's prepare step in front of it, and a queue of batches between the two. */
import assert from "node:assert/strict";
import { crc32 } from "node:zlib";
import { Authority } from "../../src/auth/authority.ts";
import { type Batch, BatchBuilder } from "../../src/contracts/batch.ts";
import { Code, Op } from "../../src/protocol/codes.ts";
import { Reader, Writer } from "../../src/protocol/jute.ts";
import type { Identity } from "../../src/protocol/records.ts";
import { applyTransaction } from "../../src/tree/apply.ts";
import { TreeCapture, TreeLoader } from "../../src/tree/capture.ts";
import { imagesOf } from "../../src/tree/images.ts";
import { Field, NO_NODE } from "../../src/tree/nodes.ts";
import { Preparer, type PrepareSettings } from "../../src/tree/prepare.ts";
import { beginTransaction, sessionKey, Transactions } from "../../src/tree/transactions.ts";
import { Tree } from "../../src/tree/tree.ts";
import type { Request } from "../support/requests.ts";

export interface Outcome {
  code: number;
  /** The part of a multi that failed. */
  culprit?: number;
  value?: unknown;
}

export class Bench {
  readonly preparer: Preparer;
  readonly inFlight: Batch[] = [];
  readonly applied: Batch[] = [];
  readonly outcomes = new Map<bigint, Outcome>();
  readonly warnings: string[] = [];
  time = 2 ** 40;
  private readonly builder = new BatchBuilder();
  private readonly requests = new Map<bigint, Request>();

  constructor(
    settings: Partial<PrepareSettings> = {},
    readonly tree = Tree.fresh(7),
    private last = 1n << 32n,
  ) {
    const defaults = {
      extendedTypesEnabled: true,
      enforceQuota: true,
      maxTreeBytes: 2 ** 30,
      maxRequestBytes: 2 ** 20,
      limits: { transactionBytes: 2 ** 26, treeHeapBytes: 2 ** 29, stepHeapBytes: 2 ** 29 },
    };
    const warn = (_: string, message: string) => this.warnings.push(message);
    this.preparer = new Preparer(tree, new Authority(), { ...defaults, ...settings }, warn);
  }

  /** The zxid of the last transaction that was prepared. */
  get zxid(): bigint {
    return this.last + BigInt(this.builder.count);
  }

  header(session = 0n, identities: Identity[] = []) {
    return { origin: 1, session: sessionKey(session), xid: 0, time: this.time, identities };
  }

  submit(request: Request, by = this.header()): bigint {
    this.preparer.pending.settle(this.applied.at(-1)?.last ?? 0n, this.zxid);
    this.preparer.request(request.op, new Reader(request.body), by, this.builder.add());
    this.requests.set(this.zxid, request);
    return this.zxid;
  }

  /** Prepares and applies at once. */
  run(request: Request, by = this.header()): Outcome {
    const zxid = this.submit(request, by);
    return this.drain().outcomes.get(zxid);
  }

  openSession(id: bigint): this {
    const out = this.builder.add();
    const start = beginTransaction(out, Op.createSession, this.header(id));
    out.int(4000).byteString(`password of ${id}`).endSized(start);
    return this;
  }

  closeSession(id: bigint): this {
    this.preparer.deleteAll(
      Op.closeSession,
      this.preparer.pending.ephemeralsOf(id),
      this.header(id),
      this.builder.add(),
    );
    return this;
  }

  /** Deletes the container or TTL node at `path` if its time has come, and says whether it had. */
  expire(path: string): boolean {
    const node = this.tree.nodes.findPath(path);
    const due = node === NO_NODE ? undefined : this.preparer.expiredPath(node, this.time);
    if (due) this.preparer.deleteAll(Op.deleteContainer, [due], this.header(), this.builder.add());
    return due !== undefined;
  }

  closeBatch(): void {
    if (this.builder.count === 0) return;
    this.inFlight.push(this.builder.close(this.last, this.last + 1n, 0n));
    this.last = this.inFlight.at(-1).last;
  }

  applyOne(): void {
    const batch = this.inFlight.shift();
    if (!batch) return;
    for (const transaction = new Transactions(batch); transaction.next(); ) {
      const result = new Writer();
      applyTransaction(this.tree, transaction, undefined, result);
      if (transaction.type === Op.error) {
        const { code, culprit, parts } = transaction.refusal();
        this.outcomes.set(transaction.zxid, parts > 0 ? { code, culprit } : { code });
      } else {
        const value = this.requests.get(transaction.zxid)?.decode(new Reader(result.written()));
        this.outcomes.set(transaction.zxid, { code: Code.Ok, value });
      }
    }
    this.applied.push(batch);
  }

  drain(): this {
    this.closeBatch();
    while (this.inFlight.length > 0) this.applyOne();
    return this;
  }
}

export function replay(tree: Tree, batches: readonly Batch[]): Tree {
  for (const batch of batches) {
    for (const transaction = new Transactions(batch); transaction.next(); ) applyTransaction(tree, transaction);
  }
  return tree;
}

/** `between` runs before each chunk. */
export function capture(tree: Tree, between = () => {}): Buffer[] {
  const source = new TreeCapture(tree);
  const chunks: Buffer[] = [];
  for (;;) {
    between();
    const chunk = source.next();
    if (!chunk) break;
    chunks.push(Buffer.from(chunk));
  }
  source.close();
  return chunks;
}

export function load(chunks: readonly Buffer[]): Tree {
  const loader = new TreeLoader(99);
  for (const chunk of chunks) loader.add(chunk);
  return loader.finish();
}

/** All that can be known of a tree, whatever slots and cells it uses. */
export function everythingIn(tree: Tree) {
  const { nodes, digest, dataBytes, ephemeralCount, ephemeralBytes, expirableCount } = tree;
  const images = [...imagesOf(tree)].map((image) => {
    const node = nodes.findPath(Buffer.from(image.path).toString("latin1"));
    const counts = { numChildren: nodes.get(node, Field.numChildren), descendants: nodes.get(node, Field.descendants) };
    return [
      image.path,
      { ...image, ...counts, data: image.data && { length: image.data.length, checksum: crc32(image.data) } },
    ] as const;
  });
  const sessions = [...tree.sessions.values()].map(
    ({ ephemerals, ...terms }) =>
      [terms.id, { ...terms, paths: [...ephemerals].map((node) => nodes.path(node)).sort() }] as const,
  );
  const totals = {
    digest,
    dataBytes,
    ephemeralCount,
    ephemeralBytes,
    expirableCount,
    acls: tree.acls.size,
    cellBytes: nodes.slabs.usedBytes,
    aclBytes: tree.acls.heapBytes,
  };
  return { nodes: new Map(images), sessions: new Map(sessions), totals };
}

/** Node by node, since a diff of two whole trees takes minutes. */
export function assertHolds(tree: Tree, { nodes, ...rest }: ReturnType<typeof everythingIn>): void {
  const { nodes: found, ...foundRest } = everythingIn(tree);
  for (const path of new Set([...nodes.keys(), ...found.keys()])) assert.deepEqual(found.get(path), nodes.get(path));
  assert.deepEqual(foundRest, rest);
}
