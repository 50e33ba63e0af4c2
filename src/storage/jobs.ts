/**
 * Disk work that takes several steps is a generator that yields whatever it waits for. Unlike a promise, it goes on
 * only when the host calls back, so a simulator decides the order of everything.
 */

import { Queue } from "../base/queue.ts";
import type { Clock, DiskFile, Done, DoneWith, Folder } from "../contracts/host.ts";

export type Step = (done: Done) => void;
export type Job<T = void> = Generator<Step, T, void>;

/** A step that fails is thrown from the host's callback, which stops the server. Nothing is retried. */
export function runJob<T>(job: Job<T>, finished?: (result: T) => void, stepped?: () => void): void {
  const advance: Done = (error) => {
    if (error) throw error;
    stepped?.();
    const step = job.next();
    if (step.done) finished?.(step.value);
    else step.value(advance);
  };
  advance();
}

/** Runs jobs one at a time, in order. */
export class JobQueue {
  /** When the running job's present step began. Each step takes a turn, so a whole job is slow on a busy server too. */
  busySince: number | undefined = undefined;
  private readonly waiting = new Queue<Job>();

  constructor(private readonly clock: Clock) {}

  get isIdle(): boolean {
    return this.busySince === undefined && this.waiting.length === 0;
  }

  /** The job that was added last, unless it has begun. */
  get lastWaiting(): Job | undefined {
    return this.waiting.at(this.waiting.length - 1);
  }

  /** It waits for `start`, or for the jobs before it. */
  add(job: Job): void {
    this.waiting.push(job);
  }

  start(): void {
    if (this.busySince === undefined) this.runNext();
  }

  private runNext(): void {
    const job = this.waiting.shift();
    this.busySince = job && this.clock.now();
    const stepped = (): void => {
      this.busySince = this.clock.now();
    };
    if (job) runJob(job, () => this.runNext(), stepped);
  }
}

/** Waits for a call that gives a value. */
export function* resultOf<T>(call: (done: DoneWith<T>) => void): Job<T> {
  let result: T | undefined;
  yield (done) =>
    call((error, value) => {
      result = value;
      done(error);
    });
  return result as T;
}

export function created(folder: Folder, name: string): Job<DiskFile> {
  return resultOf((done) => folder.create(name, done));
}

export function listed(folder: Folder): Job<string[]> {
  return resultOf((done) => folder.listAsync(done));
}

export function written(file: DiskFile, chunks: readonly Uint8Array[], position: number): Step {
  return (done) => file.write(chunks, position, done);
}

export function resized(file: DiskFile, size: number): Step {
  return (done) => file.resize(size, done);
}

export function renamed(folder: Folder, from: string, to: string): Step {
  return (done) => folder.rename(from, to, done);
}

export function synced(target: DiskFile | Folder): Step {
  return (done) => target.sync(done);
}

export function removed(folder: Folder, name: string): Step {
  return (done) => folder.remove(name, done);
}

export function nextTurn(clock: Clock): Step {
  return (done) => clock.defer(done);
}
