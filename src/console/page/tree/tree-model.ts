/** The part of the tree that is open. A list of children is read again when its parent's Stat says that it changed. */
import { childPath, parentPath } from "../../../protocol/paths.ts";
import type { StatOrWhyNot } from "../../messages.ts";
import { call } from "../api.ts";

/** Changes that an ACL keeps out of the stream are found this late. */
const RECHECK_MS = 5000;

export interface Row {
  readonly path: string;
  readonly label: string;
  readonly depth: number;
}

interface Branch {
  names: string[];
  /** The parent's Stat, as far as it bears on the list, from before `names` was read. */
  stamp?: string;
  /** A long list that keeps changing is read less often. */
  notBefore: number;
  problem?: string;
}

export class TreeModel {
  rows: Row[] = [{ path: "/", label: "/", depth: 0 }];
  stats = new Map<string, StatOrWhyNot>();
  readonly open = new Map<string, Branch>();
  /** Counts the times that the Stats were read. */
  round = 0;
  /** A list is waiting for its turn to be read. */
  private isBehind = false;
  private dueAt = 0;

  constructor(private readonly onChange: () => void) {
    this.open.set("/", { names: [], notBefore: 0 });
  }

  setOpen(path: string, open: boolean): void {
    if (open === this.open.has(path)) return;
    if (open) this.open.set(path, { names: [], notBefore: 0 });
    else
      for (const other of this.open.keys())
        if (other === path || other.startsWith(childPath(path, ""))) this.open.delete(other);
    this.layOut();
  }

  reveal(path: string): void {
    for (let at = path; at !== "/"; at = parentPath(at)) this.setOpen(parentPath(at), true);
  }

  markStale(): void {
    this.dueAt = 0;
  }

  /** Reads the Stats of the rows in view and of the open nodes, unless all are known and fresh. */
  async refresh(shown: readonly string[]): Promise<void> {
    const isComplete =
      shown.every((path) => this.stats.has(path)) &&
      [...this.open.values()].every(({ stamp, problem }) => stamp ?? problem);
    if (isComplete && !this.isBehind && performance.now() < this.dueAt) return;
    this.dueAt = performance.now() + RECHECK_MS;
    const paths = [...new Set([...shown, ...this.open.keys()])];
    const stats = await call("stats", { paths }).catch((error) => {
      this.markStale();
      throw error;
    });
    this.round++;
    this.stats = new Map(paths.map((path, index) => [path, stats[index]]));
    this.isBehind = false;
    for (const [path, branch] of this.open) void this.list(path, branch);
    this.onChange();
  }

  private layOut(): void {
    const rows: Row[] = [];
    const add = (path: string, label: string, depth: number): void => {
      rows.push({ path, label, depth });
      for (const name of this.open.get(path)?.names ?? []) add(childPath(path, name), name, depth + 1);
    };
    add("/", "/", 0);
    this.rows = rows;
    this.onChange();
  }

  private async list(path: string, branch: Branch): Promise<void> {
    const stat = this.stats.get(path);
    const stamp = typeof stat === "object" ? `${stat.pzxid} ${stat.cversion} ${stat.aversion}` : stat;
    if (stamp === branch.stamp) return;
    const start = performance.now();
    this.isBehind ||= start < branch.notBefore;
    if (start < branch.notBefore) return;
    branch.notBefore = Infinity;
    try {
      const names = stat === "missing" ? [] : await call("children", { path });
      Object.assign(branch, { names: names.sort(), stamp, problem: undefined });
    } catch (error) {
      const { name, message } = error as Error;
      if (name === "NoAuthError") Object.assign(branch, { names: [], stamp, problem: "no access" });
      else branch.problem = message;
    }
    branch.notBefore = start + 3 * (performance.now() - start);
    this.layOut();
  }
}
