import { type Reader, Writer } from "../protocol/jute.ts";

/** What a server passes on to the leader for its clients. docs/formats.md has the layout of each entry. */
export const Entry = { requests: 1, open: 2, claim: 3, touch: 4 } as const;

/** The leader's word that a session has moved to another server. */
export interface Notice {
  readonly session: bigint;
  /** How many of the link's claims the leader had taken by then. A later claim moves the session back. */
  readonly claimsTaken: number;
}

export function writeNotice({ session, claimsTaken }: Notice): Buffer {
  return new Writer(16).long(session).safeLong(claimsTaken).written();
}

/** A leader of the first release does not count claims, so it may have taken any. */
export function readNotice(from: Reader): Notice {
  return { session: from.long(), claimsTaken: from.remaining > 0 ? from.safeLong() : Number.POSITIVE_INFINITY };
}
