/** A server's disk: the tests' fake disk, on the simulator's clock and with its faults. */
import { type DiskStep, FakeDisk } from "../support/fake-disk.ts";
import type { World } from "./world.ts";

/** An error that the simulator caused. It may stop a server, which no other may. */
export class InjectedError extends Error {}

/** Far below a real sector, so that even the smallest write can tear. */
const SECTOR_BYTES = 24;
const STALL_POLL_MS = 10;
/** Calls other than syncs mostly end in the page cache. */
const CACHE_LATENCY_MS = 0.05;
const CACHE_MISSES = 0.1;

export interface DiskUser {
  enter(task: () => void): void;
  /** It may crash here. */
  step(): void;
}

const BYSTANDER: DiskUser = { enter: (task) => task(), step() {} };

export class Disk {
  readonly medium: FakeDisk;
  readonly dataPath: string;
  readonly logPath: string;
  /** The process, or before the first one the simulator itself. */
  user = BYSTANDER;
  /** The longest that an fsync takes, and the time before which no call returns. */
  latency = 1;
  stalledUntil = 0;
  /** Once this many more have succeeded, one fsync fails, or all writes do. */
  syncsBeforeFailure = Infinity;
  writesBeforeFull = Infinity;

  constructor(
    private readonly world: World,
    private readonly name: string,
    hasLogFolder: boolean,
  ) {
    this.dataPath = `/${name}/data`;
    this.logPath = hasLogFolder ? `/${name}/log` : this.dataPath;
    this.medium = new FakeDisk({
      random: () => world.dice.fraction(),
      schedule: (finish, step) => this.schedule(finish, step),
      sectorBytes: SECTOR_BYTES,
    });
    this.medium.beforeStep = (step) => this.beforeStep(step);
  }

  /** Where a file of that name belongs. */
  pathOf(name: string): string {
    return name.endsWith(".log") ? this.logPath : this.dataPath;
  }

  /** The files that a reader would see, in both folders. */
  files(): Map<string, Buffer> {
    return new Map([...this.medium.files(this.dataPath), ...this.medium.files(this.logPath)]);
  }

  mend(): void {
    this.stalledUntil = 0;
    this.syncsBeforeFailure = this.writesBeforeFull = Infinity;
  }

  losePower(): void {
    this.medium.powerLoss(this.world.dice.pick([0, 0, 0.5, 0.9, 1]));
  }

  /** Whether these bytes would be in the log after any power loss. */
  hasLogged(bytes: Buffer): boolean {
    const files = [...this.medium.durableFiles(this.logPath)];
    return files.reverse().some(([name, content]) => name.endsWith(".log") && content.includes(bytes));
  }

  private schedule(finish: () => void, { op }: DiskStep): void {
    const { user, world } = this;
    const wait = (): void => {
      if (world.now < this.stalledUntil) world.after(STALL_POLL_MS, wait);
      else user.enter(finish);
    };
    const reachesDevice = op.startsWith("sync") || op === "remove" || world.dice.fraction() < CACHE_MISSES;
    world.after(world.dice.between(0.1, 1) * (reachesDevice ? this.latency : CACHE_LATENCY_MS), wait);
  }

  private beforeStep({ op, path }: DiskStep): Error | undefined {
    this.user.step();
    if (this.world.trace) this.world.note(this.name, `disk: ${op} ${path}`);
    if (op === "write" && this.writesBeforeFull-- <= 0) return new InjectedError("ENOSPC: no space left on device");
    if (!op.startsWith("sync") || this.syncsBeforeFailure-- > 0) return undefined;
    this.syncsBeforeFailure = Infinity;
    return new InjectedError(`EIO: fsync of ${path}`);
  }
}
