// A small job scheduler. Any process submits jobs, workers share them, and one leader submits the recurring ones.
// scheduler.test.js shows how to test such a program under faults. Run: node --test examples/job-scheduler/scheduler.test.js
import { setTimeout as sleep } from "node:timers/promises";
import { SessionExpiredError } from "zabra";
import { LeaderElection, Queue } from "zabra/recipes";

export class Scheduler {
  #zk;
  #queue;

  /** Connect with `renewSession`, so that the loops outlive an expiry. They end when the client is closed. */
  constructor(zk, { maxAttempts = 5, retryDelay = (attempt) => 1000 * 2 ** attempt } = {}) {
    this.#zk = zk;
    this.#queue = new Queue(zk, "/scheduler/jobs", { maxAttempts, retryDelay });
    /** The jobs that failed too often. */
    this.failed = new Queue(zk, this.#queue.deadLetterPath);
  }

  submit(job, { delay } = {}) {
    return this.#queue.put(JSON.stringify(job), { delay });
  }

  /** How many jobs wait or run. */
  pending() {
    return this.#queue.size();
  }

  /** Runs jobs one by one. A job may run twice, so `run` gets an id by which to make its effect happen once. */
  work(run, onError = console.error) {
    return this.#untilClosed(async () => {
      const item = await this.#queue.take();
      try {
        await run(JSON.parse(item.data), { id: item.id, attempt: item.attempt, signal: item.signal });
        // A job that returned because it was lost is not done.
        item.signal.throwIfAborted();
        await item.ack();
      } catch (error) {
        // The job failed or was lost. Either way it runs again, here or elsewhere.
        if (this.#zk.state !== "closed") onError(error);
      } finally {
        await item.release();
      }
    });
  }

  /** Submits a job every so often. Every process may call this: one leads, and another takes over when it is lost. */
  every(interval, name, job) {
    const election = new LeaderElection(this.#zk, `/scheduler/timers/${name}`);
    return this.#untilClosed(async () => {
      const { signal, release } = await election.campaign();
      try {
        for (;;) {
          await this.#queue.put(JSON.stringify(job), { signal });
          await sleep(interval, undefined, { signal });
        }
      } catch (error) {
        if (!signal.aborted && !(error instanceof SessionExpiredError)) throw error;
      } finally {
        await release();
      }
    });
  }

  async #untilClosed(step) {
    try {
      for (;;) await step();
    } catch (error) {
      if (this.#zk.state !== "closed") throw error;
    }
  }
}
