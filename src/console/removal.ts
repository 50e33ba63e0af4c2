/**
 * Deleting a subtree, in one transaction if the server can. Otherwise what can be foreseen refuses it whole, and whatever
 * stops it later is told with a count.
 */
import { ignore, messageOf } from "../client/errors.ts";
import {
  BadVersionError,
  type Client,
  NoAuthError,
  NoNodeError,
  NotEmptyError,
  Permission,
  UnimplementedError,
  ZooKeeperError,
} from "../client/index.ts";
import { parentPath } from "../protocol/paths.ts";
import { hex } from "../protocol/zxid.ts";
import { Refusal } from "./guards.ts";
import type { Input, Removal, SubtreeCount } from "./messages.ts";
import { checkDeletable } from "./nodes.ts";

const IN_FLIGHT = 500;
const MAX_NODES = 1_000_000;
/** How often it goes back for nodes that appeared meanwhile, where those are to go too. */
const MAX_ROUNDS = 10;

export async function countSubtree(zk: Client, { path }: { path: string }): Promise<SubtreeCount> {
  await zk.sync();
  const zxid = hex(zk.lastZxid);
  return { below: await zk.getAllChildrenNumber(path), zxid };
}

/** The deletions under way, by the id that their page gave them. */
export class Removals {
  private readonly running = new Map<string, SubtreeRemoval>();

  async run(zk: Client, input: Input<"removeSubtree">, pageLeft: AbortSignal): Promise<Removal> {
    const removal = new SubtreeRemoval(zk, input, pageLeft);
    this.running.set(input.id, removal);
    return removal.run().finally(() => this.running.delete(input.id));
  }

  progress({ id, stop }: Input<"removalProgress">): number {
    const removal = this.running.get(id);
    if (stop) removal?.stop();
    return removal?.deleted ?? 0;
  }
}

class SubtreeRemoval {
  deleted = 0;
  private inDoubt = 0;
  private isStopped = false;
  private isTopGone = false;
  /** ACLs that have been found to let this login delete children. */
  private readonly permitting = new Set<string>();

  constructor(
    private readonly zk: Client,
    private readonly input: Input<"removeSubtree">,
    private readonly pageLeft: AbortSignal,
  ) {}

  stop(): void {
    this.isStopped = true;
  }

  async run(): Promise<Removal> {
    await checkDeletable(this.zk, this.input);
    const problem = await this.removeAll().catch(messageOf);
    return { deleted: this.deleted, inDoubt: this.inDoubt, problem };
  }

  private async removeAll(): Promise<undefined> {
    if (await this.removeAtOnce()) return;
    for (let round = 1; ; round++) {
      const paths = await this.list();
      await this.inBatches(paths.reverse(), (path) => this.delete(path));
      if (this.isTopGone) return;
      if (!this.input.withNewcomers || round === MAX_ROUNDS)
        throw new Refusal(409, "New nodes have appeared below it.");
    }
  }

  /** Returns false if it has changed nothing. The slow way then does the work, or explains why it cannot be done. */
  private async removeAtOnce(): Promise<boolean> {
    const { path, countedAt, withNewcomers } = this.input;
    const below = await this.zk.getAllChildrenNumber(path).catch(ignore(NoAuthError, NoNodeError));
    if (below === undefined || this.isStopped) return false;
    // The limit bounds what is in doubt if the reply is lost.
    const options = { limit: below + 1, asOf: withNewcomers ? undefined : BigInt(countedAt), signal: this.pageLeft };
    try {
      this.deleted = await this.zk.deleteRecursive(path, options);
      return true;
    } catch (error) {
      if (error instanceof ZooKeeperError && error.outcome === "unknown") this.inDoubt = options.limit;
      ignore(BadVersionError, NoAuthError, NotEmptyError, UnimplementedError)(error);
      return false;
    }
  }

  /** Gives the subtree level by level, or throws if any of it could not, or must not, be deleted. */
  private async list(): Promise<string[]> {
    const paths = [this.input.path];
    await this.checkMayDelete(this.input.path);
    for (let start = 0; start < paths.length; ) {
      const level = paths.slice(start);
      start = paths.length;
      await this.inBatches(level, (path) => this.visit(path, paths).catch(ignore(NoNodeError)));
    }
    return paths;
  }

  private async visit(path: string, paths: string[]): Promise<void> {
    const { zk, input } = this;
    try {
      const stat = await zk.exists(path);
      if (!stat) return;
      this.checkCounted(stat.czxid);
      if (stat.numChildren === 0) return;
      let firstChild: string | undefined;
      for await (const child of zk.listChildren(path)) {
        firstChild ??= child.path;
        if (paths.push(child.path) > MAX_NODES) throw new Refusal(413, "Past a million nodes, use zabra rm -r.");
      }
      if (firstChild) await this.checkMayDelete(firstChild);
    } catch (error) {
      if (!(error instanceof NoAuthError)) throw error;
      // A hidden node can be deleted if it is a leaf, and only its parent can tell how old it may be.
      if ((await this.rehearse(path)) instanceof NotEmptyError) {
        throw new Refusal(409, `The ACL of ${path} hides the nodes below it.`);
      }
      if (path !== input.path) this.checkCounted((await zk.exists(parentPath(path)))?.pzxid ?? 0n);
    }
  }

  private checkCounted(created: bigint): void {
    if (this.input.withNewcomers || created <= BigInt(this.input.countedAt)) return;
    throw new Refusal(409, "The subtree has changed since it was counted.");
  }

  /** The parent's ACL decides. Only the server knows which of its entries apply, so it is asked once for each ACL. */
  private async checkMayDelete(path: string): Promise<void> {
    const parent = parentPath(path);
    const acl = (await this.zk.getACL(parent).catch(ignore(NoAuthError)))?.acl;
    const key = JSON.stringify(acl ?? parent);
    if (this.permitting.has(key) || acl?.some(({ scheme, perms }) => scheme === "world" && perms & Permission.delete)) {
      return;
    }
    if ((await this.rehearse(path)) instanceof NoAuthError) {
      throw new Refusal(409, `The ACL of ${parent} does not let this login delete its children.`);
    }
    this.permitting.add(key);
  }

  /** Learns why a delete would be refused. No node can be deleted twice, so this multi never takes effect. */
  private async rehearse(path: string): Promise<unknown> {
    const deletion = { op: "delete", path } as const;
    return this.zk.multi([deletion, deletion]).catch((error) => {
      if (error.index === undefined) throw error;
      return error;
    });
  }

  private async delete(path: string): Promise<void> {
    try {
      await this.zk.delete(path, { signal: this.pageLeft });
      this.deleted++;
    } catch (error) {
      if (error instanceof NotEmptyError) return;
      if (error instanceof ZooKeeperError && error.outcome === "unknown") this.inDoubt++;
      if (!(error instanceof NoNodeError)) throw error;
    }
    this.isTopGone ||= path === this.input.path;
  }

  /** It waits for a whole batch even after a failure, so that the counts are exact. */
  private async inBatches(paths: string[], work: (path: string) => Promise<void>): Promise<void> {
    for (let start = 0; start < paths.length; start += IN_FLIGHT) {
      if (this.isStopped || this.pageLeft.aborted) throw new Refusal(409, "You stopped it.");
      const batch = paths.slice(start, start + IN_FLIGHT).map(work);
      await Promise.allSettled(batch);
      await Promise.all(batch);
    }
  }
}
