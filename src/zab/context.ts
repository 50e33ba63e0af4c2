import type { EndCause } from "../base/log-events.ts";
import type { ReplicationParts } from "../contracts/replication.ts";
import type { History } from "./history.ts";
import type { JavaPeers } from "./java-peers.ts";
import type { NoticeRecord } from "./notices.ts";

/** What the roles of one server share. */
export interface Context extends ReplicationParts {
  /** A random number, never 0, that tells this process from any other with the same server id. */
  readonly process: number;
  readonly history: History;
  readonly notices: NoticeRecord;
  readonly commonFeatures: () => number;
  readonly javaPeers: JavaPeers;
}

/** Why a server stopped leading or following. */
export interface Ending {
  readonly cause: EndCause;
  readonly reason: string;
  /** After a handover, this server is to lead next. */
  readonly successor?: number;
  /** Trying the same again at once would end the same way. */
  readonly backOff?: boolean;
}

/** A role calls this once, when it ends. */
export type Ended = (ending: Ending, wasServing: boolean) => void;

export function diskIsStalled({ journal, host, settings }: Context): boolean {
  return (
    journal.busySince !== undefined && host.clock.now() - journal.busySince > settings.syncLimit * settings.tickTime
  );
}
