import { Queue } from "../base/queue.ts";
import type { Context } from "./context.ts";

/** This server's barriers that the leader has confirmed, each waiting for its point to be applied here. */
export class Barriers {
  private readonly waiting = new Queue<{ readonly id: number; readonly zxid: bigint }>();

  constructor(private readonly context: Pick<Context, "application" | "history">) {}

  add(id: number, zxid: bigint): void {
    this.waiting.push({ id, zxid });
    this.pass();
  }

  pass(): void {
    const { application, history } = this.context;
    for (let first = this.waiting.at(0); first && first.zxid <= history.commit; first = this.waiting.at(0)) {
      this.waiting.shift();
      application.barrierPassed(first.id);
    }
  }
}
