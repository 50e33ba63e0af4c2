/** Every limit on memory, derived from one budget. docs/guarantees.md says what happens past each. */
import { DEFAULT_MAX_REQUEST_BYTES } from "../protocol/codes.ts";

const MIB = 2 ** 20;

/** What Node, the code and an idle server take. */
export const RUNTIME_BYTES = 80 * MIB;
/** The part of V8's heap limit that holds only new objects, and so nothing that lasts. */
const YOUNG_HEAP_BYTES = 48 * MIB;
const TREE_SHARE = 0.6;
/** Below this a server could do no work, so a smaller budget is overdrawn. */
const LEAST_WORKING_BYTES = 32 * MIB;

/** What a server has to live within. */
export interface Memory {
  /** For the whole process. */
  readonly budgetBytes: number;
  /** V8's `heap_size_limit`. */
  readonly heapBytes: number;
  /** `jute.maxbuffer`. */
  readonly maxRequestBytes?: number;
  readonly isAudited?: boolean;
}

export interface Limits {
  readonly budgetBytes: number;
  /** The tree, on and off the heap. It is the default of `zabra.maxTreeBytes`. */
  readonly treeBytes: number;
  /** The part of the tree that is on the heap: ACLs, sessions and their sets of ephemerals. */
  readonly treeHeapBytes: number;
  /** The heap for all watches. */
  readonly watchBytes: number;
  /** Large requests that are arriving, or wait to be taken up. */
  readonly inputBytes: number;
  /** Unread replies and events on all connections. */
  readonly outputBytes: number;
  /** What all change feeds hold. */
  readonly feedBytes: number;
  /** The largest transaction, and what a leader may have proposed but not yet synced or applied. */
  readonly transactionBytes: number;
  /** The heap that one step may use for its pending changes. */
  readonly stepHeapBytes: number;
  /** The old values that a snapshot under way may keep of nodes that have changed. */
  readonly captureBytes: number;
  /** With `audit.enable`, the lines that wait for a file. Those of one large step must fit. */
  readonly auditBytes?: number;
}

/** What a voter can hold, and so the most that its leader may admit. */
export type Capacity = Pick<Limits, "treeBytes" | "treeHeapBytes" | "transactionBytes">;

/**
 * The tree gets its share of the budget, the runtime its fixed part, and any audit lines a tenth of what is left. The rest is
 * working memory, whose shares below add up to one. What lives on the heap must fit there too, with an eighth left for the collector.
 */
export function deriveLimits(memory: Memory): Limits {
  const { budgetBytes, heapBytes, maxRequestBytes = DEFAULT_MAX_REQUEST_BYTES, isAudited } = memory;
  const treeBytes = Math.floor(TREE_SHARE * budgetBytes);
  const least = (...sizes: number[]): number => Math.floor(Math.min(...sizes));
  const left = Math.max(budgetBytes - treeBytes - RUNTIME_BYTES, LEAST_WORKING_BYTES);
  const auditBytes = isAudited ? least(0.1 * left, 256 * MIB) : 0;
  const working = left - auditBytes;
  const heap = Math.max(heapBytes - YOUNG_HEAP_BYTES, heapBytes / 4);
  // Whatever the budget, a few of the largest requests and their replies must get through.
  const fewRequests = 4 * maxRequestBytes;
  const watchBytes = least(0.4 * working, 0.55 * heap);
  const stepHeapBytes = least(0.15 * working, 0.125 * heap);
  return {
    budgetBytes,
    treeBytes,
    treeHeapBytes: least(0.875 * heap - watchBytes - stepHeapBytes),
    watchBytes,
    inputBytes: Math.max(least(0.05 * working, 64 * MIB), 2 * maxRequestBytes),
    outputBytes: Math.max(least(0.15 * working, 512 * MIB), fewRequests),
    feedBytes: least(0.05 * working, 512 * MIB),
    transactionBytes: Math.max(least(0.1 * working, 64 * MIB), fewRequests),
    stepHeapBytes,
    captureBytes: least(0.1 * working),
    ...(isAudited && { auditBytes }),
  };
}
