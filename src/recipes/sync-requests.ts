import { orAbort } from "../client/abort.ts";

/** Lets tasks wait until something that another task changes is true. */
export class Condition {
  private readonly waiters = new Set<() => void>();

  async until(isTrue: () => boolean, signal: AbortSignal | undefined): Promise<void> {
    while (!isTrue()) {
      let wake = (): void => {};
      const changed = new Promise<void>((resolve) => {
        wake = resolve;
      });
      this.waiters.add(wake);
      await orAbort(changed, signal).finally(() => this.waiters.delete(wake));
    }
  }

  changed(): void {
    for (const wake of this.waiters) wake();
  }
}

/** The calls of a cache's `sync` that wait for its follower. One catch-up serves all that were made before it began. */
export class SyncRequests {
  private made = 0;
  private served = 0;
  private readonly condition = new Condition();

  get arePending(): boolean {
    return this.served < this.made;
  }

  request(signal: AbortSignal): Promise<void> {
    const ticket = ++this.made;
    this.condition.changed();
    return this.condition.until(() => this.served >= ticket, signal);
  }

  /** Resolves once a request is pending. */
  next(signal: AbortSignal): Promise<void> {
    return this.condition.until(() => this.arePending, signal);
  }

  /** If `catchUp` fails, the requests stay pending. */
  async serve(catchUp: () => Promise<void>): Promise<void> {
    const ticket = this.made;
    await catchUp();
    this.served = Math.max(this.served, ticket);
    this.condition.changed();
  }
}
