import { TurnTask } from "../base/turn-task.ts";
import type { Clock } from "../contracts/host.ts";
import type { Client, Scheduler } from "./scheduler.ts";

const MAX_GROUP = 64;

/**
 * Node accepts one connection in each turn, so in a herd each would go to the leader alone, and cost a round of its own.
 * Connect requests therefore wait until a turn brings no more of them, and then go on together.
 */
export class Arrivals {
  private readonly gathered = new Set<Client>();
  private sizeLastTurn = 0;
  private readonly released = new WeakSet<Client>();
  private readonly endOfTurn: TurnTask;

  constructor(
    clock: Clock,
    private readonly scheduler: Pick<Scheduler, "schedule">,
  ) {
    this.endOfTurn = new TurnTask(clock, () => this.releaseIfDue());
  }

  /** If it may not go on yet, it is pumped when it may. */
  mayGoOn(client: Client): boolean {
    if (this.released.has(client)) return true;
    this.gathered.add(client);
    this.endOfTurn.request();
    return false;
  }

  private releaseIfDue(): void {
    const { gathered } = this;
    if (gathered.size > this.sizeLastTurn && gathered.size < MAX_GROUP) this.endOfTurn.request();
    else {
      for (const client of gathered) {
        this.released.add(client);
        this.scheduler.schedule(client);
      }
      gathered.clear();
    }
    this.sizeLastTurn = gathered.size;
  }
}
