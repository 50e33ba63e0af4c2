/** A reader of the change feed, and the check that its pages have no gap, no repeat and nothing uncommitted. */

import { Op } from "../../src/protocol/codes.ts";
import { ChangeType } from "../../src/protocol/extensions.ts";
import type { Reader, Writer } from "../../src/protocol/jute.ts";
import { hex, later } from "../../src/protocol/zxid.ts";
import type { Cluster } from "./cluster.ts";
import { ACL_CHANGED, CONFIG_PATH, isWithin } from "./model.ts";
import { brief } from "./trace.ts";
import { Violation } from "./world.ts";

/** The feed answers out of turn, so its requests have an xid that no other has. */
export const FEED_XID = 2 ** 30;

export class FeedCheck {
  /** Every change up to here has been read. It outlives connections and sessions. */
  position = 0n;
  isWaiting = false;

  constructor(
    private readonly cluster: Cluster,
    private readonly name: string,
    private readonly path: string,
  ) {}

  ask(out: Writer): void {
    const wait = this.cluster.world.dice.pick([0, 30, 1000]);
    out.int(FEED_XID).int(Op.changes).byteString(this.path).long(this.position).int(wait);
    this.isWaiting = true;
  }

  /** The reply's header has `zxid`. */
  hear(page: Reader, zxid: bigint): void {
    const { ledger, world } = this.cluster;
    const [position, oldest] = [page.long(), page.long()];
    const entries = page.list(() => {
      const [at, , type, version] = [page.long(), page.safeLong(), page.int(), page.int()];
      const [path, data] = [page.string() ?? "", page.string("latin1")];
      return { at, text: path === CONFIG_PATH ? `${at} ${path}` : `${at} ${path} ${type} ${version} ${data}` };
    });
    const fail = (fault: string): never => {
      throw new Violation(`the feed of ${this.name}, from ${hex(this.position)} to ${hex(position)}, ${fault}`);
    };
    if (!this.isWaiting) fail("answers twice");
    if (position < this.position || position > zxid) fail(`is out of range at zxid ${hex(zxid)}`);
    if (entries.some(({ at }, index) => at < (entries[index - 1]?.at ?? 0n))) fail("is out of order");
    const due = ledger.model.changes
      .slice(ledger.model.changesAfter(this.position), ledger.model.changesAfter(position))
      .filter(({ path }) => isWithin(path, this.path))
      .map(({ zxid: at, event, path, node }) => {
        if (path === CONFIG_PATH) return `${at} ${path}`;
        if (event === ACL_CHANGED) return `${at} ${path} ${ChangeType.aclChanged} ${node.aversion} null`;
        return `${at} ${path} ${event} ${node.version} ${event === ChangeType.deleted ? null : node.data}`;
      });
    const got = entries.map(({ text }) => text);
    if (got.sort().join() !== due.sort().join()) fail(`has ${brief(got)}, not ${brief(due)}`);
    if (oldest > position) world.count("feed history gone");
    else if (got.length > 0) world.count("feed page");
    this.position = later(oldest, position);
    this.isWaiting = false;
  }
}
