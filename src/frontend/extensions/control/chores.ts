import { TurnBudget } from "../../../base/turn-budget.ts";
import { TurnTask } from "../../../base/turn-task.ts";
import type { Clock } from "../../../contracts/host.ts";

/** Runs long work in slices, one piece after another. A piece yields wherever it may be paused. */
export class Chores {
  private readonly pieces = new Set<Iterator<void>>();
  private readonly budget: TurnBudget;
  private readonly nextSlice: TurnTask;

  constructor(clock: Clock) {
    this.budget = new TurnBudget(clock);
    this.nextSlice = new TurnTask(clock, () => this.work());
  }

  add(piece: Iterator<void>): void {
    this.pieces.add(piece);
    this.nextSlice.request();
  }

  clear(): void {
    this.pieces.clear();
  }

  private work(): void {
    for (const piece of this.pieces) {
      while (!piece.next().done) {
        if (!this.budget.isSpent) continue;
        this.nextSlice.request();
        return;
      }
      this.pieces.delete(piece);
    }
  }
}
