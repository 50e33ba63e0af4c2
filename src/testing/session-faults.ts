import { inspect } from "node:util";
import { Op } from "../protocol/codes.ts";

const READS = {
  exists: [Op.exists],
  getData: [Op.getData],
  getChildren: [Op.getChildren, Op.getChildren2, Op.filteredList],
};
const WRITES = {
  create: [Op.create, Op.create2, Op.createContainer, Op.createTTL, Op.createIfNotExists],
  delete: [Op.delete, Op.removeRecursive, Op.deleteRecursive],
  setData: [Op.setData],
  setACL: [Op.setACL],
  multi: [Op.multi],
};
const OPCODES = new Map<string | undefined, number[]>([
  ...Object.entries({ ...WRITES, ...READS }),
  [undefined, Object.values(WRITES).flat()],
]);

export interface LoseReplyOptions {
  /** The kind of request. By default it is any write. */
  readonly op?: "create" | "delete" | "setData" | "setACL" | "multi" | "exists" | "getData" | "getChildren";
  /** How many such requests are answered first. Default 0. */
  readonly skip?: number;
}

export interface LostReply {
  /** Whether the reply has been lost yet. */
  readonly happened: boolean;
}

interface PlannedLoss {
  readonly sessionId: bigint;
  readonly opcodes: readonly number[];
  skip: number;
  readonly lost: () => void;
}

/** The faults that follow a client's session to whichever server it connects to. */
export class SessionFaults {
  private readonly known = new Set<bigint>();
  private readonly isolated = new Set<bigint>();
  private readonly planned = new Set<PlannedLoss>();

  opened(sessionId: bigint): void {
    if (sessionId !== 0n) this.known.add(sessionId);
  }

  /** Refuses an id that no server has given out, since a fault for it would silently do nothing. */
  check(call: string, sessionId: bigint): bigint {
    if (typeof sessionId !== "bigint") throw new TypeError(`${call} takes a session id as a bigint`);
    const signed = BigInt.asIntN(64, sessionId);
    if (!this.known.has(signed)) throw noSuchSession(sessionId);
    return signed;
  }

  isolate(sessionId: bigint): void {
    this.isolated.add(this.check("isolate", sessionId));
  }

  isIsolated(sessionId: bigint): boolean {
    return this.isolated.has(sessionId);
  }

  heal(): void {
    this.isolated.clear();
  }

  loseReply(sessionId: bigint, { op, skip = 0 }: LoseReplyOptions): LostReply {
    const opcodes = OPCODES.get(op);
    if (!opcodes) {
      throw new RangeError(`op must be one of ${Object.keys({ ...WRITES, ...READS }).join(", ")}, not ${inspect(op)}`);
    }
    if (!Number.isInteger(skip) || skip < 0) throw new RangeError(`skip must be 0 or more, not ${inspect(skip)}`);
    const reply = { happened: false };
    const lost = (): void => {
      reply.happened = true;
    };
    this.planned.add({ sessionId: this.check("loseReply", sessionId), opcodes, skip, lost });
    return reply;
  }

  /** If the reply to this request is to be lost, it gives the function to call when that has happened. */
  claimReply(sessionId: bigint, opcode: number): (() => void) | undefined {
    for (const loss of this.planned) {
      if (loss.sessionId !== sessionId || !loss.opcodes.includes(opcode) || loss.skip-- > 0) continue;
      this.planned.delete(loss);
      return loss.lost;
    }
    return undefined;
  }
}

export function noSuchSession(sessionId: bigint): Error {
  return new Error(`There is no session 0x${BigInt.asUintN(64, sessionId).toString(16)}`);
}
