import { copyOfValue } from "../client/arguments.ts";
import { ClosedError, ignore, NoNodeError } from "../client/errors.ts";
import type { CallOptions, Client, Value } from "../client/index.ts";
import { signalOf } from "./arguments.ts";
import type { Held } from "./hold.ts";
import { acquire, type LockOptions, lineAt, namesFor } from "./line.ts";
import { FRESH } from "./nodes.ts";
import { Recipe } from "./recipe.ts";
import { waitFor, waitUntilGone } from "./waiting.ts";

export interface Leader {
  /** What it gave to `campaign`. */
  readonly data: Buffer;
  readonly fencingToken: bigint;
  readonly path: string;
}

/**
 * One leader among the candidates, in order of arrival.
 *
 *     await using leadership = await new LeaderElection(zk, "/scheduler").campaign("host-1");
 *     await schedule({ signal: leadership.signal });
 */
export class LeaderElection extends Recipe {
  readonly #kind: string;

  constructor(zk: Client, path: string, options: LockOptions = {}) {
    super(zk, path);
    this.#kind = namesFor("LeaderElection", options).latch;
  }

  /** Resolves on becoming the leader. `data` tells the others who that is. */
  async campaign(data: Value = "", options: CallOptions = {}): Promise<Held> {
    const signal = signalOf("LeaderElection.campaign", options);
    return acquire(this.zk, { parent: this.path, kind: this.#kind, data: copyOfValue(data) }, signal);
  }

  /** The present leader, if there is a candidate. */
  async leader(options: CallOptions = {}): Promise<Leader | undefined> {
    const signal = signalOf("LeaderElection.leader", options);
    const { zk } = this;
    return zk.retry(
      async () => {
        for (;;) {
          const [first] = await lineAt(zk, this.path, { ...FRESH, signal });
          if (!first) return undefined;
          const leader = await candidateAt(zk, first.path, signal);
          if (leader) return leader;
        }
      },
      { signal },
    );
  }

  /** The leader, and then the other candidates in the order in which they would follow it. */
  async candidates(options: CallOptions = {}): Promise<Leader[]> {
    const signal = signalOf("LeaderElection.candidates", options);
    const { zk } = this;
    const list = async (): Promise<Leader[]> => {
      const line = await lineAt(zk, this.path, { ...FRESH, signal });
      const candidates = await Promise.all(line.map(({ path }) => candidateAt(zk, path, signal)));
      return candidates.filter((candidate) => candidate !== undefined);
    };
    return zk.retry(list, { signal });
  }

  /** The present leader and each later one, or undefined while there is none. A slow reader skips to the latest. */
  leaders(options: CallOptions = {}): AsyncGenerator<Leader | undefined> {
    return this.followLeaders(signalOf("LeaderElection.leaders", options));
  }

  private async *followLeaders(signal: AbortSignal | undefined): AsyncGenerator<Leader | undefined> {
    try {
      for (;;) {
        const leader = await this.leader({ signal });
        yield leader;
        await (leader ? waitUntilGone(this.zk, leader.path, signal, leader.fencingToken) : this.candidate(signal));
      }
    } catch (error) {
      ignore(ClosedError)(error);
    }
  }

  private async candidate(signal: AbortSignal | undefined): Promise<void> {
    const { zk, path } = this;
    await waitFor(zk, signal, async (watching) =>
      (await zk.exists(path, watching)) ? (await lineAt(zk, path, watching)).at(0) : undefined,
    );
  }
}

async function candidateAt(zk: Client, path: string, signal: AbortSignal | undefined): Promise<Leader | undefined> {
  const node = await zk.getData(path, { signal }).catch(ignore(NoNodeError));
  return node && { data: node.data, fencingToken: node.stat.czxid, path };
}
