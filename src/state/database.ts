import assert from "node:assert/strict";
import type { Clock, Random } from "../contracts/host.ts";
import { isStandalone, type Membership } from "../contracts/membership.ts";
import { formatMembership } from "../contracts/membership-text.ts";
import type { SnapshotHead, SnapshotSink } from "../contracts/state-machine.ts";
import type { Acl } from "../protocol/records.ts";
import { zxidOf } from "../protocol/zxid.ts";
import { TreeLoader } from "../tree/capture.ts";
import { Field, ROOT } from "../tree/nodes.ts";
import { CONFIG_NODE, Tree } from "../tree/tree.ts";

export interface TreeReport {
  readonly digest: number;
  readonly nodes: number;
  readonly ephemerals: number;
  readonly sessions: number;
  readonly dataBytes: number;
  readonly usedBytes: number;
  readonly rootAcl: readonly Acl[];
}

/** What is remembered of a tree that was dropped to make room. */
interface Dropped {
  readonly zxid: bigint;
  readonly digest: number;
  /** It goes on guarding the admin port, which an empty tree's would open to all. */
  readonly rootAcl: readonly Acl[];
}

/** The tree that this server answers from, and the last transaction in it. ZooKeeper calls this ZKDatabase. */
export class Database {
  tree: Tree;
  /** The zxid is kept in two signed words, as replies carry it. */
  epoch = 0;
  counter = 0;
  private readonly seed: number;
  private dropped: Dropped | undefined = undefined;

  constructor(
    private readonly clock: Clock,
    random: Random,
  ) {
    this.seed = random.bytes(4).readInt32BE(0);
    this.tree = Tree.fresh(this.seed);
  }

  get zxid(): bigint {
    return zxidOf(this.epoch, this.counter);
  }

  /** It is false from when the tree is dropped until it is replaced or restored. Meanwhile nothing may be served or saved from it. */
  get isWhole(): boolean {
    return this.dropped === undefined;
  }

  /** Marks the transaction that is being applied, whose zxid its events and its reply carry. */
  advanceTo(epoch: number, counter: number): void {
    this.epoch = epoch;
    this.counter = counter;
  }

  advanceToZxid(zxid: bigint): void {
    this.epoch = Number(zxid >> 32n);
    this.counter = Number(BigInt.asIntN(32, zxid));
  }

  report(): TreeReport {
    const { tree } = this;
    const { digest, dataBytes, usedBytes } = tree;
    const counts = { nodes: tree.nodes.count, ephemerals: tree.ephemeralCount, sessions: tree.sessions.size };
    return { ...counts, digest, dataBytes, usedBytes, rootAcl: this.dropped?.rootAcl ?? tree.acl(ROOT).entries };
  }

  /**
   * `beforeLoss` is called before the present tree goes. A leader's snapshot comes with `maxBytes`: the present tree is
   * dropped as soon as the two together pass that.
   */
  load(head: SnapshotHead, beforeLoss: () => void, maxBytes?: number): SnapshotSink {
    let loader: TreeLoader | undefined;
    return {
      add: (chunk) => {
        loader ??= new TreeLoader(this.seed);
        loader.add(chunk);
        if (maxBytes === undefined || !this.isWhole || this.tree.usedBytes + loader.usedBytes <= maxBytes) return;
        this.dropped = { zxid: this.zxid, digest: this.tree.digest, rootAcl: this.tree.acl(ROOT).entries };
        beforeLoss();
        this.replace(Tree.fresh(this.seed), 0n);
      },
      finish: () => {
        const tree = loader?.finish() ?? Tree.fresh(this.seed);
        beforeLoss();
        this.replace(tree, head.zxid);
        if (maxBytes !== undefined) this.dropped = undefined;
      },
    };
  }

  /** The dropped tree has been replayed from this server's own files. */
  restored(): void {
    const { dropped } = this;
    assert(dropped?.zxid === this.zxid && dropped.digest === this.tree.digest, "a tree was restored wrongly");
    this.dropped = undefined;
  }

  /** Until a reconfig writes it, `/zookeeper/config` is this server's own view. A standalone server has none. */
  showMembership(membership: Membership): void {
    const { tree } = this;
    const text = Buffer.from(isStandalone(membership) ? "" : formatMembership(membership));
    if (tree.nodes.data(CONFIG_NODE)?.equals(text)) return;
    tree.overwrite(CONFIG_NODE, text);
    tree.nodes.set(CONFIG_NODE, Field.version, -1);
    tree.nodes.setLong(CONFIG_NODE, Field.mzxid, membership.version);
    tree.nodes.setLong(CONFIG_NODE, Field.mtime, BigInt(this.clock.wallTime()));
  }

  private replace(tree: Tree, zxid: bigint): void {
    // A snapshot under way would keep the old tree alive.
    this.tree.capture?.abandon();
    this.tree = tree;
    this.advanceToZxid(zxid);
  }
}
