import { Queue } from "../base/queue.ts";

interface Waiting {
  readonly round: number;
  readonly confirmed: () => void;
}

/**
 * Numbered heartbeats. Once a quorum has answered one, the leader knows that it still led when that one began. All who
 * wait for such proof share the next round.
 */
export class Rounds {
  /** These are the last round begun, and the last that a quorum answered. */
  current = 0;
  confirmed = 0;
  private readonly waiting = new Queue<Waiting>();

  /** Someone waits for a round that has not begun, and none that was begun for others is still out. */
  get isWanted(): boolean {
    return (this.waiting.at(0)?.round ?? 0) > this.current;
  }

  get waitingCount(): number {
    return this.waiting.length;
  }

  begin(): number {
    return ++this.current;
  }

  whenConfirmed(confirmed: () => void): void {
    this.waiting.push({ round: this.current + 1, confirmed });
  }

  confirm(round: number): void {
    if (round > this.confirmed) this.confirmed = round;
    for (let first = this.waiting.at(0); first && first.round <= this.confirmed; first = this.waiting.at(0)) {
      this.waiting.shift();
      first.confirmed();
    }
  }
}
