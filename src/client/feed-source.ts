/** Pages of the change feed, from whichever server still has them. */

import type { Address } from "../contracts/membership.ts";
import { formatAddress } from "../contracts/membership-text.ts";
import { Op } from "../protocol/codes.ts";
import { ChangeType, Extension, FROM_NOW, UNKNOWN_EPOCH } from "../protocol/extensions.ts";
import { MalformedError, type Reader } from "../protocol/jute.ts";
import { hex } from "../protocol/zxid.ts";
import { throwIfAborted } from "./abort.ts";
import type { Chroot } from "./address.ts";
import type { Request } from "./call.ts";
import { BadArgumentsError, HistoryLostError } from "./errors.ts";
import { readName, readValue } from "./requests.ts";
import { Session } from "./session.ts";

export interface Change {
  /** "existing" is a node of the snapshot. "progress" says only that nothing else happened up to `zxid`. */
  readonly type: "created" | "dataChanged" | "aclChanged" | "deleted" | "existing" | "progress";
  readonly path: string;
  /** The new value, for "created", "dataChanged" and "existing". */
  readonly data: Buffer | undefined;
  /** The node's version after the change or at its deletion. For "aclChanged", the ACL's version. */
  readonly version: number;
  /** The leader's clock, in milliseconds since 1970. A progress mark has the client's. */
  readonly time: number;
  readonly zxid: bigint;
  /** False while more of the same transaction or snapshot is to come. Save `zxid` only when it is true. */
  readonly last: boolean;
}

export interface Page {
  /** It has all changes up to here. */
  readonly position: bigint;
  /** Beyond `position` if the server lacks what was asked for. */
  readonly oldest: bigint;
  readonly changes: Change[];
  /** The id of the epoch of `position`, which tells it from the same zxid of another history. */
  readonly epochId: bigint;
}

const TYPE_NAMES = new Map(Object.entries(ChangeType).map(([name, type]) => [type as number, name as Change["type"]]));
const PROBE_TIMEOUT_MS = 5000;

function readChange(reader: Reader, chroot: Chroot): Change & { last: boolean } {
  const [zxid, time, type, version] = [reader.long(), reader.safeLong(), TYPE_NAMES.get(reader.int()), reader.int()];
  if (!type) throw new MalformedError("a change is of an unknown type");
  const [path, value] = [chroot.toClient(readName(reader)), readValue(reader)];
  const data = type === "created" || type === "dataChanged" ? value : undefined;
  return { type, path, data, version, time, zxid, last: true };
}

export function pageRequest(
  chroot: Chroot,
  path: string,
  after: bigint,
  wait: number,
  epochId = UNKNOWN_EPOCH,
): Request<Page> {
  return {
    op: Op.changes,
    extension: Extension.changes,
    unordered: true,
    path,
    write: (writer) => writer.string(chroot.toServer(path)).long(after).int(wait).long(epochId),
    read(reader) {
      const [position, oldest] = [reader.long(), reader.long()];
      const changes = reader.list(() => readChange(reader, chroot));
      for (const [index, change] of changes.entries()) change.last = changes[index + 1]?.zxid !== change.zxid;
      return { position, oldest, changes, epochId: reader.remaining > 0 ? reader.long() : UNKNOWN_EPOCH };
    },
  };
}

/** Where the connected server lacks history, a second session fetches it from another, and the first is left alone. */
export class FeedSource {
  private detour: { readonly session: Session; readonly until: bigint } | undefined;
  private latest: Pick<Page, "position" | "epochId"> | undefined;

  constructor(
    private readonly session: Session,
    private readonly chroot: Chroot,
    private readonly path: string,
    private readonly signal: AbortSignal,
  ) {}

  /** Remembers which history the page came from, and returns its position. */
  goOnFrom({ position, epochId }: Page): bigint {
    this.latest = { position, epochId };
    return position;
  }

  async read(after: bigint, wait: number): Promise<Page> {
    try {
      // The first request does not wait, since only its answer tells which history `after` belongs to.
      const page = await this.find(after, this.latest ? wait : 0);
      this.goOnFrom(page);
      return page;
    } catch (error) {
      if (!(error instanceof BadArgumentsError)) throw error;
      const { position, oldest } = await this.session.retry(this.signal, () => this.ask(this.session, FROM_NOW, 0));
      const fact =
        after > position ? `has not reached zxid ${hex(after)}` : `has another history at zxid ${hex(after)}`;
      throw new HistoryLostError(this.path, oldest, `this ensemble ${fact}: was it wiped, or is it another one?`);
    }
  }

  private async find(after: bigint, wait: number): Promise<Page> {
    const { session, signal } = this;
    if (this.detour && after < this.detour.until) {
      const page = await this.ask(this.detour.session, after, 0).catch(() => undefined);
      if (page && page.oldest <= page.position) return page;
    }
    this.close();
    const page = await session.retry(signal, () => this.ask(session, after, wait));
    return page.oldest <= page.position ? page : this.lookElsewhere(after, page.oldest);
  }

  close(): void {
    void this.detour?.session.close(true);
    this.detour = undefined;
  }

  /** A zxid that the caller brought along may be ahead of this server, until that has caught up. */
  private ask(session: Session, after: bigint, wait: number): Promise<Page> {
    const epochId = this.latest?.position === after ? this.latest.epochId : UNKNOWN_EPOCH;
    return session.submit(
      pageRequest(this.chroot, this.path, after, wait, epochId),
      this.signal,
      after > session.lastZxid,
    );
  }

  private async lookElsewhere(after: bigint, oldestHere: bigint): Promise<Page> {
    const { connection, dialer } = this.session;
    const here = connection && formatAddress(connection.server);
    const unreached: string[] = [];
    let oldest = oldestHere;
    for (const server of dialer.servers.filter((server) => formatAddress(server) !== here)) {
      const session = this.sessionAt(server);
      this.detour = { session, until: oldestHere };
      const page = await session
        .open()
        .then(() => this.ask(session, after, 0))
        .catch(() => undefined);
      if (page && page.oldest <= page.position) return page;
      this.close();
      throwIfAborted(this.signal, this.path);
      if (!page) unreached.push(formatAddress(server));
      else if (page.oldest < oldest) oldest = page.oldest;
    }
    const doubt = unreached.length > 0 ? ` (${unreached.join(", ")} could not be asked)` : "";
    const message = `the changes after zxid ${hex(after)} are gone, or this history never had it; the oldest zxid to resume from is ${hex(oldest)}`;
    throw new HistoryLostError(this.path, oldest, message + doubt);
  }

  private sessionAt(server: Address): Session {
    const { settings, dialer } = this.session;
    const limits = { connectTimeout: PROBE_TIMEOUT_MS, waitTimeout: 0, signal: this.signal };
    return new Session([server], {
      ...settings,
      ...limits,
      auth: dialer.logins,
      session: undefined,
      renewSession: false,
    });
  }
}
