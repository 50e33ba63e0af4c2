import type { Log } from "../contracts/host.ts";
import type { Capacity } from "../contracts/limits.ts";
import type { ReplicaSettings } from "./settings.ts";

export function capacityOf({ maxTreeBytes, limits }: ReplicaSettings): Capacity {
  return { treeBytes: maxTreeBytes, treeHeapBytes: limits.treeHeapBytes, transactionBytes: limits.transactionBytes };
}

/** The limits by which this server admits writes when it leads. Every voter has to hold what it admits. */
export class Admission {
  /** The server's settings, with the least capacity among the voters in place of its own. They change in place. */
  readonly settings;

  constructor(
    private readonly own: ReplicaSettings,
    private readonly log: Log,
  ) {
    this.settings = { ...own, limits: { ...own.limits } };
  }

  /** Puts an operator's value in force, or else the configured one, and returns it. */
  enforceQuota(override: boolean | undefined): boolean {
    this.settings.enforceQuota = override ?? this.own.enforceQuota;
    return this.settings.enforceQuota;
  }

  update(others: ReadonlyMap<number, Capacity>): void {
    const { own, settings } = this;
    const voters = [[own.serverId, capacityOf(own)] as const, ...others];
    const least = (key: keyof Capacity): number => Math.min(...voters.map(([, capacity]) => capacity[key]));
    settings.limits.treeHeapBytes = least("treeHeapBytes");
    settings.limits.transactionBytes = least("transactionBytes");
    if (settings.maxTreeBytes === least("treeBytes")) return;
    settings.maxTreeBytes = least("treeBytes");
    const [id] = voters.find(([, { treeBytes }]) => treeBytes === settings.maxTreeBytes) ?? [];
    this.log.info(`The tree may take ${settings.maxTreeBytes} bytes: server ${id} has the least memory of the voters`);
  }
}
