/** Lists sessions a page at a time: what the tree knows of each, joined with what the servers have seen. */
import { bounded, mapped } from "../../../base/iterables.ts";
import type { SessionDetails, Whereabouts } from "../../../protocol/control.ts";
import { fromByteString, toByteString } from "../../../protocol/paths.ts";
import { hex } from "../../../protocol/zxid.ts";
import { isClosing, isKilled } from "../../../tree/closing-sessions.ts";
import { Field } from "../../../tree/nodes.ts";
import type { Session, Tree } from "../../../tree/tree.ts";
import { BadQuestion } from "./questions.ts";

const PAGE_SESSIONS = 250;
const SHOWN_EPHEMERALS = 5;
const SHOWN_PATH_LENGTH = 1024;
/** Beyond this, the listing that has rested longest is dropped. */
const MAX_CURSORS = 64;

/** What one server knows of a session. */
export interface Sighting extends Whereabouts {
  /** Only the server that it is connected to has this. */
  readonly live?: Pick<SessionDetails, "timeout" | "watches" | "isOperator">;
}

export interface Page {
  readonly sessions: SessionDetails[];
  readonly cursor?: number;
}

export class SessionPages {
  private readonly cursors = new Map<number, Iterator<Session>>();
  private lastCursor = 0;

  clear(): void {
    this.cursors.clear();
  }

  /** The sessions that are yet to be listed. */
  take(cursor: number): Iterator<Session> {
    const rest = this.cursors.get(cursor);
    if (!rest) throw new BadQuestion("The listing was cut short by an election, or by too many others. Ask again.");
    this.cursors.delete(cursor);
    return rest;
  }

  /** With a path, it passes over the sessions that own nothing at or below it. */
  *fill(
    tree: Tree,
    taken: Iterator<Session> | undefined,
    path: string | undefined,
    now: number,
  ): Generator<void, Page> {
    const rest = taken ?? mapped(bounded(tree.sessions), ([, session]) => session);
    const sessions: SessionDetails[] = [];
    for (let next = rest.next(); !next.done; next = rest.next()) {
      const { id, timeout, password } = next.value;
      const owned = yield* ephemeralsOf(tree, next.value, path);
      if (path !== undefined && owned.ephemeralCount === 0) continue;
      const state = isKilled(password) ? "killed" : isClosing(password) ? "closing" : "disconnected";
      const openedAt = openingOf(id, now);
      sessions.push({ session: hex(id), state, openedAt, timeout, watches: 0, isOperator: false, ...owned });
      if (sessions.length < PAGE_SESSIONS) continue;
      this.cursors.set(++this.lastCursor, rest);
      if (this.cursors.size > MAX_CURSORS) this.cursors.delete(this.cursors.keys().next().value as number);
      return { sessions, cursor: this.lastCursor };
    }
    return { sessions };
  }
}

function* ephemeralsOf(
  { nodes }: Tree,
  { ephemerals }: Session,
  under: string | undefined,
): Generator<void, Pick<SessionDetails, "ephemerals" | "ephemeralCount">> {
  const prefix = under === undefined || under === "/" ? "/" : `${toByteString(under)}/`;
  let oldest: { path: string; czxid: bigint }[] = [];
  let count = 0;
  for (const node of bounded(ephemerals)) {
    const path = nodes.path(node);
    if (`${path}/`.startsWith(prefix)) {
      oldest.push({ path, czxid: nodes.getLong(node, Field.czxid) });
      oldest = oldest.sort((a, b) => Number(a.czxid - b.czxid)).slice(0, SHOWN_EPHEMERALS);
      if (++count === SHOWN_EPHEMERALS && under === undefined) break;
    }
    yield;
  }
  yield;
  const shown = (path: string): string =>
    path.length > SHOWN_PATH_LENGTH ? `${path.slice(0, SHOWN_PATH_LENGTH)}…` : path;
  return {
    ephemeralCount: under === undefined ? ephemerals.size : count,
    ephemerals: oldest.map(({ path, czxid }) => ({ path: fromByteString(shown(path)), czxid: hex(czxid) })),
  };
}

/** An id holds the low forty bits of the time at which the leader made it. */
function openingOf(id: bigint, now: number): number {
  return now - Math.max(0, Number(BigInt.asIntN(40, BigInt(now) - (id >> 16n))));
}

/** A server that has the connection knows best, and otherwise the one that saw it last. */
export function withSightings(session: SessionDetails, sightings: Sighting[], missing: number[]): SessionDetails {
  const [best] = sightings.sort((a, b) => Number(!a.live) - Number(!b.live) || b.connectedAt - a.connectedAt);
  const isInDoubt = best ? missing.includes(best.server) : missing.length > 0;
  const seenAs = best?.live ? "connected" : isInDoubt ? "unknown" : "disconnected";
  const { live, ...whereabouts } = best ?? {};
  return { ...session, ...whereabouts, ...live, state: session.state === "disconnected" ? seenAs : session.state };
}
