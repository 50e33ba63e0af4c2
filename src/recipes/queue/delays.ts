/**
 * A delayed item has a persistent claim, which keeps consumers of every release away, and a node in `delays` whose name
 * says when that claim is to be removed.
 */
import { ignore } from "../../client/errors.ts";
import { type Client, NoNodeError, type Operation } from "../../client/index.ts";
import { checkInteger, MAX_INT } from "../../client/options.ts";
import { whenFirst } from "../line.ts";
import { childrenOf } from "../nodes.ts";
import { type Watching, waitFor } from "../waiting.ts";
import type { Layout } from "./layout.ts";

/** About 34 years. The times in names then have 13 digits, and sort as text. */
const MAX_DELAY_MS = 2 ** 40;
const ENDED_AT_ONCE = 100;
const DELAY = /^(?<due>\d+)-(?<name>.+)$/;

/** Gives the time at which the delay ends, or undefined for no delay. A computed delay need not be whole. */
export function dueAfter(delay: number, option: string): number | undefined {
  const whole = checkInteger(option, typeof delay === "number" ? Math.ceil(delay) : delay, 0, MAX_DELAY_MS);
  return whole === 0 ? undefined : Date.now() + whole;
}

export class Delays {
  constructor(
    private readonly zk: Client,
    private readonly layout: Layout,
  ) {}

  /** The writes that delay an item which has no claim. */
  begin(name: string, due: number): Operation[] {
    return [
      { op: "create", path: this.layout.claim(name) },
      { op: "create", path: `${this.layout.delays}/${due}-${name}` },
    ];
  }

  /** Ends the earliest delays that are over. Gives the names of their items, and when the next delay is over. */
  async endDue(options: Watching | { signal: AbortSignal }): Promise<{ ended: string[]; next: number | undefined }> {
    const delays = (await childrenOf(this.zk, this.layout.delays, options)).sort().flatMap((node) => {
      const parts = DELAY.exec(node)?.groups;
      return parts ? [{ path: `${this.layout.delays}/${node}`, name: parts.name, due: Number(parts.due) }] : [];
    });
    const over = delays.slice(0, ENDED_AT_ONCE).filter(({ due }) => due <= Date.now());
    await Promise.all(over.map(({ path, name }) => this.end(path, name, options.signal)));
    return { ended: over.map(({ name }) => name), next: delays.at(over.length)?.due };
  }

  /**
   * Ends each delay on time until the signal aborts. It has a line of its own, since the first idle consumer may be of
   * a release that knows no delays.
   */
  async keepTime(signal: AbortSignal): Promise<void> {
    const { zk, layout } = this;
    const hasFolder = async (watching: Watching) => (await zk.exists(layout.delays, watching)) ?? undefined;
    await waitFor(zk, signal, hasFolder);
    await whenFirst(zk, layout.timers, signal, () =>
      waitFor(zk, signal, async (watching) => {
        const next = (await hasFolder(watching)) && (await this.endDue(watching)).next;
        if (next === undefined || watching.signal.aborted) return undefined;
        const timer = setTimeout(watching.watch, Math.min(Math.max(next - Date.now(), 0), MAX_INT));
        watching.signal.addEventListener("abort", () => clearTimeout(timer));
        return undefined;
      }),
    );
  }

  /** Both nodes go together, so a consumer that comes second cannot remove the claim of whoever took the item. */
  private async end(path: string, name: string, signal: AbortSignal): Promise<void> {
    const parts = [path, this.layout.claim(name)].map((path) => ({ op: "delete", path }) as const);
    await this.zk.multi(parts, { signal }).catch(async (error) => {
      ignore(NoNodeError)(error);
      if (error.index === 1) await this.zk.delete(path, { signal }).catch(ignore(NoNodeError));
    });
  }
}
