import { randomUUID } from "node:crypto";
import { type Client, NoNodeError, QuotaExceededError } from "../../client/index.ts";

/**
 * No request reads a server's settings, so this tries it out. It puts a hard limit on a path that does not exist, and
 * sends a multi that would break the limit and then fails in any case. It gives undefined if it may not do that.
 */
export async function enforcesQuotas(zk: Client): Promise<boolean | undefined> {
  const path = `/zabra-quota-probe-${randomUUID()}`;
  const quota = `/zookeeper/quota${path}`;
  const [limits, stats] = [`${quota}/zookeeper_limits`, `${quota}/zookeeper_stats`];
  try {
    // The server clears these away if the client dies.
    await zk.multi([
      { op: "create", path: quota, container: true },
      { op: "create", path: limits, data: "count=-1,bytes=-1=;byteHardLimit=1;countHardLimit=-1", ephemeral: true },
      { op: "create", path: stats, data: "count=0,bytes=0", ephemeral: true },
    ]);
    const refusal = await zk
      .multi([
        { op: "create", path, data: "too long" },
        { op: "check", path: `${path}/missing` },
      ])
      .catch((error: unknown) => error);
    await zk.multi([stats, limits, quota].map((path) => ({ op: "delete", path })));
    return refusal instanceof QuotaExceededError || (refusal instanceof NoNodeError ? false : undefined);
  } catch {
    return undefined;
  }
}
