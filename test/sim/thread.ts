/** A process's one thread. Work takes simulated time, and whatever comes meanwhile waits its turn. */
import { Queue } from "../../src/base/queue.ts";
import type { World } from "./world.ts";

let running: Thread | undefined;

/** Charges the thread that is running, if one is, for this many units of work. */
export function charge(units: number): void {
  if (running) running.world.now += units * running.unitCost();
}

export class Thread {
  private busyUntil = 0;
  private readonly waiting = new Queue<() => void>();
  private isServingQueue = false;

  constructor(
    readonly world: World,
    /** The milliseconds that a unit of work takes. */
    readonly unitCost: () => number,
  ) {}

  get isBusy(): boolean {
    if (running === this) return false;
    return this.world.now < this.busyUntil || (this.waiting.length > 0 && !this.isServingQueue);
  }

  whenFree(task: () => void): void {
    this.waiting.push(task);
    if (this.waiting.length === 1 && !this.isServingQueue) this.wakeWhenFree();
  }

  /**
   * The world's clock runs ahead while the step lasts, so what the step sends or schedules counts from that moment.
   * Then the clock goes back, and the rest of the world lives through the same time.
   */
  run(step: () => void): void {
    const { world } = this;
    const [outer, startedAt] = [running, world.now];
    running = this;
    try {
      step();
    } finally {
      running = outer;
    }
    if (outer === this) return;
    this.busyUntil = world.now;
    world.now = startedAt;
  }

  private wakeWhenFree(): void {
    this.world.at(Math.max(this.world.now, this.busyUntil), () => {
      this.isServingQueue = true;
      while (this.waiting.length > 0 && this.world.now >= this.busyUntil) this.waiting.shift()?.();
      this.isServingQueue = false;
      if (this.waiting.length > 0) this.wakeWhenFree();
    });
  }
}
