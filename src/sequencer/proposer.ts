import type { Leadership } from "../contracts/replication.ts";
import type { Reader, Writer } from "../protocol/jute.ts";
import type { Preparer, Requester } from "../tree/prepare.ts";
import { beginTransaction, refuseTransaction, type TransactionHeader, TxnType } from "../tree/transactions.ts";
import type { ProposalWindow } from "./proposal-window.ts";

type DeleteType = Parameters<Preparer["deleteAll"]>[0];

/** Each method proposes exactly one transaction, and counts it in the window. */
export class Proposer {
  private out: Writer | undefined = undefined;
  private lengthBefore = 0;
  private changesBefore = 0;

  constructor(
    private readonly leadership: Pick<Leadership, "propose">,
    private readonly preparer: Preparer,
    private readonly window: ProposalWindow,
  ) {}

  write(op: number, body: Reader, by: Requester): void {
    this.preparer.request(op, body, by, this.begin());
    this.count();
  }

  deleteAll(type: DeleteType, paths: Iterable<string>, by: TransactionHeader): void {
    this.preparer.deleteAll(type, paths, by, this.begin());
    this.count();
  }

  raw(write: (out: Writer) => void): void {
    write(this.begin());
    this.count();
  }

  openSession(by: TransactionHeader, timeout: number, password: string): void {
    const out = this.begin();
    const start = beginTransaction(out, TxnType.createSession, by);
    out.int(timeout).byteString(password).endSized(start);
    this.count();
  }

  refuse(by: TransactionHeader, code: number): void {
    const out = this.begin();
    const start = beginTransaction(out, TxnType.error, by);
    refuseTransaction(out, start, code);
    out.endSized(start);
    this.count();
  }

  private begin(): Writer {
    this.out = this.leadership.propose();
    this.lengthBefore = this.out.length;
    this.changesBefore = this.preparer.changeCount;
    return this.out;
  }

  private count(): void {
    this.window.add((this.out?.length ?? 0) - this.lengthBefore, this.preparer.changeCount - this.changesBefore);
    this.out = undefined;
  }
}
