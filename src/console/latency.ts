import type { ConnectionOptions } from "node:tls";
import { askWord } from "../client/srvr.ts";
import type { Address } from "../contracts/membership.ts";
import type { ServerSample } from "./messages.ts";

const ASK_EVERY_MS = 2000;
/** ZooKeeper logs each word that it refuses. */
const ASK_AGAIN_AFTER_REFUSAL_MS = 60_000;
const WINDOW_MS = 10_000;
const MAX_ANSWER_LENGTH = 2 ** 20;

type Latest = Pick<ServerSample, "latency" | "refusesMntr">;

/** One server's mean latency of late, from the growth of its totals in `mntr`. */
export class RecentLatency {
  private latest: Latest = {};
  private totals: { at: number; sum: number; count: number }[] = [];
  private askAt = 0;

  constructor(
    private readonly address: Address,
    private readonly tls: ConnectionOptions | undefined,
  ) {}

  /** What is known now. It asks again if that is due, and keeps nobody waiting for the answer. */
  read(): Latest {
    const now = performance.now();
    if (now > this.askAt + WINDOW_MS) this.latest = {};
    if (now >= this.askAt) void this.ask(now);
    return this.latest;
  }

  private async ask(at: number): Promise<void> {
    this.askAt = Infinity;
    const answer = await askWord(this.address, this.tls, "mntr", MAX_ANSWER_LENGTH).catch(() => "");
    const refusesMntr = answer.includes("not in the whitelist");
    this.askAt = at + (refusesMntr ? ASK_AGAIN_AFTER_REFUSAL_MS : ASK_EVERY_MS);
    const figure = (name: string): number => Number(new RegExp(`^zk_${name}\\t(.+)`, "m").exec(answer)?.[1]);
    const [sum, count] = ["sum", "cnt"].map((part) => figure(`${part}_readlatency`) + figure(`${part}_updatelatency`));
    // A server that has started anew has lower totals, and one that does not serve has none.
    this.totals = this.totals.filter(
      (earlier) => at - earlier.at <= WINDOW_MS && earlier.count <= count && earlier.sum <= sum,
    );
    const [first] = this.totals;
    this.latest = {
      latency: first && count > first.count ? (sum - first.sum) / (count - first.count) : undefined,
      refusesMntr,
    };
    this.totals.push({ at, sum, count });
  }
}
