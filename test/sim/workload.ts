/** Clients at work on a few paths, so that they collide. */
import { CreateFlag } from "../../src/protocol/codes.ts";
import type { Client } from "./client.ts";
import type { Cluster } from "./cluster.ts";
import type { Edit, Operation } from "./operations.ts";

const PATHS = ["/a", "/a", "/b", "/c", "/a/x", "/a/y", "/b/x", "/a/x/z"];
const FLAGS = [0, 0, 0, 1, 1, 2, 3, CreateFlag.container, CreateFlag.ttl];
const MAX_OUTSTANDING = 20;

export class Workload {
  isRunning = true;
  /** The longest pause between a client's bursts, and the size of the largest values. */
  thinkTime = 60;
  valueBytes = 100;
  /** The odds that a request ends its session. */
  closing = 0;
  private values = 0;

  constructor(private readonly cluster: Cluster) {}

  /** Some clients only read, and must keep their sessions by that. */
  drive(client: Client, writeShare = 0.6): void {
    const { world } = this.cluster;
    const burst = (): void => {
      if (!this.isRunning || client.isGone) return;
      world.after(world.dice.fraction() * this.thinkTime, burst);
      if (!client.isConnected || client.isPaused || client.outstanding > MAX_OUTSTANDING) return;
      for (let left = world.dice.pick([1, 1, 1, 2, 3, 6]); left > 0; left--) {
        client.send(world.dice.chance(writeShare) ? this.write() : this.read());
      }
    };
    burst();
  }

  private write(): Operation {
    const { dice } = this.cluster.world;
    if (dice.chance(this.closing)) return { type: "closeSession" };
    if (dice.chance(0.08)) return { type: "setACL", path: this.path(), acl: dice.below(200) };
    if (dice.chance(0.85)) return this.edit();
    const check: Edit[] = dice.chance(0.3) ? [{ type: "check", path: this.path(), version: dice.below(2) }] : [];
    return { type: "multi", parts: dice.shuffled([...check, this.edit(), this.edit()]) };
  }

  private edit(): Edit {
    const { world, ledger } = this.cluster;
    const { dice } = world;
    const path = this.path();
    const node = ledger.model.node(path);
    const data = `v${++this.values}`.padEnd(dice.chance(0.3) ? dice.below(this.valueBytes) : 0, "-");
    if (dice.chance(0.08)) return this.keeperEdit(path, data);
    if (dice.chance(node ? 0.2 : 0.9)) {
      return { type: "create", path, data, flags: dice.pick(FLAGS), acl: dice.pick([0, 0, dice.below(200)]) };
    }
    const version = dice.chance(0.3) ? node?.version : undefined;
    return dice.chance(0.7) ? { type: "setData", path, data, version } : { type: "delete", path, version };
  }

  private keeperEdit(path: string, data: string): Edit {
    const { settings, world } = this.cluster;
    const { dice } = world;
    // The model knows nothing of the leader's memory, so that must suffice for the limit.
    const hasRoom = (settings.limits?.stepHeapBytes ?? Infinity) > 2 ** 20;
    if (hasRoom && dice.chance(0.4)) return { type: "removeRecursive", path, limit: 1 + dice.below(20) };
    if (dice.chance(0.4)) return { type: "checkNotExists", path, version: dice.pick([undefined, 0]) };
    return { type: "createIfNotExists", path, data, flags: dice.pick([0, CreateFlag.ephemeral, CreateFlag.container]) };
  }

  private read(): Operation {
    const { dice } = this.cluster.world;
    const path = dice.chance(0.1) ? "/" : this.path();
    if (dice.chance(0.25)) return { type: "sync" };
    if (dice.chance(0.05)) return { type: "addWatch", path, recursive: dice.chance(0.5) };
    if (dice.chance(0.1)) return { type: "getACL", path };
    return { type: dice.pick(["getData", "exists", "getChildren2"] as const), path, watch: dice.chance(0.6) };
  }

  private path(): string {
    return this.cluster.world.dice.pick(PATHS);
  }
}
