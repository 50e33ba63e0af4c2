/** What the Clients view asks. It is the same as the operators' commands do, and needs the same right. */

import { askControl, listSessions } from "../client/control.ts";
import type { Client } from "../client/index.ts";
import type { Measure, SessionDetails } from "../protocol/control.ts";
import { hex } from "../protocol/zxid.ts";
import type { FoundSessions, Top } from "./messages.ts";

const TOP_SECONDS = 2;
const TOP_ROWS = 10;
const SHOWN_SESSIONS = 100;

/** Servers count for only a few onlookers at once, so all pages that want the same order share one count. */
export class Counting {
  private readonly underWay = new Map<Measure, Promise<Top>>();

  top(zk: Client, sort: Measure): Promise<Top> {
    const count =
      this.underWay.get(sort) ??
      askControl(zk, "top", { seconds: TOP_SECONDS, sort, rows: TOP_ROWS })
        .then((top) => ({ ...top, seconds: TOP_SECONDS, chroot: zk.chroot.prefix, own: hex(zk.sessionId) }))
        .finally(() => this.underWay.delete(sort));
    this.underWay.set(sort, count);
    return count;
  }
}

/** The text is a path, a network, or a part of an id, an address or a login. */
export async function findSessions(zk: Client, { text }: { text: string }): Promise<FoundSessions> {
  const path = text.startsWith("/") ? text : undefined;
  const targets = /^[\da-f.:]+\/\d+$/i.test(text) ? [text] : [];
  const part = path || targets.length > 0 ? "" : text.toLowerCase();
  const holdsPart = ({ session, address = "", logins = [] }: SessionDetails): boolean =>
    [session, address, ...logins].some((field) => field.toLowerCase().includes(part));
  const { sessions, missing } = await listSessions(zk, targets, path);
  const found = sessions.filter(holdsPart);
  return { sessions: found.slice(0, SHOWN_SESSIONS), total: found.length, missing, chroot: zk.chroot.prefix };
}
