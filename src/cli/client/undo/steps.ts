/** The steps of an undo, and how they are packed into rounds that each fit one request. */
import type { Acl } from "../../../client/index.ts";

/** The value is in base64. A guarded node also lets in the undo's own login, until its "release" step. */
export interface CreateStep {
  readonly op: "create";
  readonly path: string;
  readonly value: string | null;
  readonly acl: readonly Acl[];
  readonly container?: boolean;
  readonly ttl?: number;
  readonly guarded?: boolean;
}

/** What the plan saw of a living node. `czxid` is in hex, and is missing for a node that the undo itself makes. */
export interface Seen {
  readonly path: string;
  readonly version: number;
  readonly czxid?: string;
}

export type SetStep = Seen & { readonly op: "set"; readonly value: string | null };
export type AclStep = Seen & { readonly op: "acl" | "release"; readonly acl: readonly Acl[] };

export type Step =
  | CreateStep
  | SetStep
  | AclStep
  | (Seen & { readonly op: "delete" })
  /** Raises the node's sequence counter, by making and deleting a child that many times. */
  | { readonly op: "advance"; readonly path: string; readonly count: number };

/** A round is one multi or, where a multi cannot carry the steps, one request for each. */
export interface Round {
  readonly separately: boolean;
  readonly steps: readonly Step[];
}

/** How many sequence numbers an undo may skip, unless told otherwise. */
export const MAX_ADVANCE = 1_000_000;
/** This keeps a server's turn short. */
const MAX_PARTS = 1000;
const MAX_SEPARATE_STEPS = 100;
/** A part's header, lengths and flags, and for an advance the child's name and ACL. */
const PART_BYTES = 72;
/** The progress node's part of a multi, and the entry that a guard adds. */
const RESERVED_BYTES = 400;

const partsOf = (step: Step): number => (step.op === "advance" ? 2 * step.count : 1);

function bytesOf(step: Step): number {
  const value = "value" in step ? Buffer.byteLength(step.value ?? "", "base64") : 0;
  const acl = "acl" in step ? Buffer.byteLength(JSON.stringify(step.acl)) : 0;
  return partsOf(step) * (PART_BYTES + Buffer.byteLength(step.path)) + value + acl;
}

const sum = (steps: readonly Step[], measure: (step: Step) => number): number =>
  steps.reduce((total, step) => total + measure(step), 0);

export class RoundLimits {
  private readonly maxBytes: number;

  constructor(readonly maxRequestBytes: number) {
    this.maxBytes = maxRequestBytes - RESERVED_BYTES;
  }

  fitsOneMulti(steps: readonly Step[]): boolean {
    return sum(steps, partsOf) <= MAX_PARTS && sum(steps, bytesOf) <= this.maxBytes;
  }

  /** An advance of any size, as steps that each fit a round. */
  *advances(path: string, count: number): Generator<Step[]> {
    const fitting = Math.floor(this.maxBytes / bytesOf({ op: "advance", path, count: 1 }));
    const most = Math.max(1, Math.min(MAX_PARTS / 2, fitting));
    for (let left = count; left > 0; left -= most) yield [{ op: "advance", path, count: Math.min(left, most) }];
  }

  /** The steps of one unit stay together. */
  async *pack(units: AsyncIterable<readonly Step[]>): AsyncGenerator<Round> {
    let round = { separately: false, steps: [] as Step[], parts: 0, bytes: 0 };
    for await (const unit of units) {
      const [parts, bytes] = [sum(unit, partsOf), sum(unit, bytesOf)];
      const [{ op }] = unit;
      const separately = op === "acl" || op === "release" || (op === "set" && bytes > this.maxBytes);
      const isFull =
        round.parts + parts > (separately ? MAX_SEPARATE_STEPS : MAX_PARTS) || round.bytes + bytes > this.maxBytes;
      if (isFull || separately !== round.separately) {
        if (round.steps.length > 0) yield { separately: round.separately, steps: round.steps };
        round = { separately, steps: [], parts: 0, bytes: 0 };
      }
      round.steps.push(...unit);
      round.parts += parts;
      round.bytes += bytes;
    }
    if (round.steps.length > 0) yield { separately: round.separately, steps: round.steps };
  }
}

export function isSameAcl(a: readonly Acl[], b: readonly Acl[]): boolean {
  const text = (acl: readonly Acl[]) => JSON.stringify(acl.map(({ perms, scheme, id }) => [perms, scheme, id]));
  return text(a) === text(b);
}
