import { orAbort } from "../client/abort.ts";
import { BadArgumentsError, BadVersionError, ignore, NoNodeError } from "../client/errors.ts";
import { type CallOptions, checkInteger } from "../client/options.ts";
import { signalOf } from "./arguments.ts";
import { FRESH, writeOnce } from "./nodes.ts";
import { Recipe } from "./recipe.ts";

const { MIN_SAFE_INTEGER, MAX_SAFE_INTEGER } = Number;

/**
 * A whole number, stored as decimal text. Each addition counts exactly once.
 *
 *     const ticket = await new Counter(zk, "/tickets").add();
 */
export class Counter extends Recipe {
  /** This object's additions take turns, since racing each other would only make them repeat. */
  private latest: Promise<unknown> = Promise.resolve();

  /** 0 before the first addition. */
  async get(options: CallOptions = {}): Promise<number> {
    const signal = signalOf("Counter.get", options);
    const { zk, path } = this;
    const node = await zk.retry(() => zk.getData(path, { ...FRESH, signal }).catch(ignore(NoNodeError)), { signal });
    return node ? this.parse(node.data) : 0;
  }

  /** Gives the new value. */
  async add(amount = 1, options: CallOptions = {}): Promise<number> {
    const signal = signalOf("Counter.add", options);
    checkInteger("amount", amount, MIN_SAFE_INTEGER, MAX_SAFE_INTEGER);
    const earlier = this.latest;
    const sum = orAbort(earlier, signal).then(() => this.addNow(amount, signal));
    this.latest = Promise.allSettled([earlier, sum]).then(() => {});
    return sum;
  }

  private async addNow(amount: number, signal: AbortSignal | undefined): Promise<number> {
    const { zk, path } = this;
    for (;;) {
      const node = await zk.retry(() => zk.getData(path, { signal }).catch(ignore(NoNodeError)), { signal });
      if (!node) {
        await zk.retry(() => zk.ensurePath(path, { signal }), { signal });
        continue;
      }
      const sum = checkInteger("the sum", this.parse(node.data) + amount, MIN_SAFE_INTEGER, MAX_SAFE_INTEGER);
      const write = { op: "setData", path, data: String(sum), version: node.stat.version } as const;
      const isWritten = await writeOnce(zk, path, [write], signal).then(
        () => true,
        ignore(BadVersionError, NoNodeError),
      );
      if (isWritten) return sum;
    }
  }

  private parse(data: Buffer): number {
    const text = data.toString().trim();
    if (/^(-?\d+)?$/.test(text) && Number.isSafeInteger(Number(text))) return Number(text);
    throw new BadArgumentsError({ path: this.path }, "the node does not hold a whole number in decimal, below 2^53");
  }
}
