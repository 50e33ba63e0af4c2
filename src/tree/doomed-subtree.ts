import assert from "node:assert/strict";
import { Code, Permission } from "../protocol/codes.ts";
import { Kind } from "./nodes.ts";
import { ENTRY_WEIGHT, type PendingNode, type PendingTree } from "./pending.ts";
import type { WriteRequest } from "./write-requests.ts";

/** About what the largest multi can delete, so that a recursive delete holds others up for no longer than that. */
export const MAX_RECURSIVE_NODES = 50_000;
/** The fields of a change, besides its path and ACL. */
const CHANGE_BYTES = 18;
/** A delete takes a pending entry, and a multi keeps copies of that and of the parent's in case it is refused. */
const ENTRIES_PER_DELETE = 3;

/** Finds the nodes that the recursive deletes of one request will take. Together they must fit one step. */
export class DoomedSubtrees {
  private nodesLeft = MAX_RECURSIVE_NODES;

  constructor(
    private readonly pending: PendingTree,
    private heapBytesLeft: number,
    private readonly permits: (node: PendingNode, permission: number) => boolean,
    private readonly visited: () => void,
  ) {}

  /** Returns the paths, each after its children, or else the code of the refusal. It changes nothing. */
  collect(top: string, { limit, asOf }: WriteRequest, transactionBytesLeft: number): string[] | number {
    const { pending } = this;
    const paths = [top];
    let bytesLeft = transactionBytesLeft;
    const fits = (path: string): boolean => {
      this.visited();
      this.heapBytesLeft -= path.length;
      return --this.nodesLeft >= 0 && this.heapBytesLeft >= 0;
    };
    if (!fits(top)) return Code.NotEmpty;
    for (const path of paths) {
      const node = pending.peek(path);
      const wanted = paths.length + node.numChildren;
      bytesLeft -= CHANGE_BYTES + path.length + node.acl.wire.length;
      this.heapBytesLeft -= ENTRIES_PER_DELETE * ENTRY_WEIGHT;
      if (asOf >= 0n && pending.createdAt(path) > asOf) return Code.BadVersion;
      if (wanted > limit || node.numChildren > this.nodesLeft) return Code.NotEmpty;
      if (bytesLeft < 0 || this.heapBytesLeft < 0) return Code.NotEmpty;
      if (node.numChildren === 0) continue;
      // One node at a time, a client would have to list the children before it could delete them.
      if (!this.permits(node, Permission.read) || !this.permits(node, Permission.delete)) return Code.NoAuth;
      for (const child of pending.possibleChildren(path)) {
        // One that has gone counts too, since the search for it took as long.
        if (!fits(child)) return Code.NotEmpty;
        if (pending.peek(child).kind !== Kind.free && paths.push(child) === wanted) break;
      }
      assert(paths.length === wanted, "a node has fewer children than it counts");
    }
    return paths.reverse();
  }
}
