import type { Log, Role, ServerOptions } from "../server/index.ts";
import type { LoseReplyOptions, LostReply } from "./session-faults.ts";

export interface EnsembleOptions extends Omit<ServerOptions, "configFile" | "dataDir" | "clientPort" | "log"> {
  /** The number of voters: 3 by default. */
  readonly size?: number;
  readonly observers?: number;
  /** Gets the lines of all servers, each with its server's id. By default nothing is logged. */
  readonly log?: Log;
}

export interface EnsembleServer {
  /** Counts from 1. */
  readonly id: number;
  /** This server alone. It stays the same over a restart. */
  readonly connectString: string;
  readonly role: Role;
  /** Keeps its data. */
  stop(): Promise<void>;
  /** Resolves when it serves or, if too few servers are running for a quorum, when it listens. */
  start(): Promise<void>;
  restart(): Promise<void>;
  /** Stops it as a kill would: it hands nothing over and says no goodbye. `start` brings it back with its data. */
  crash(): Promise<void>;
  /** Freezes it as SIGSTOP would: its connections stay open, and nothing on them is answered. */
  pause(): void;
  resume(): void;
}

export interface Ensemble extends AsyncDisposable {
  readonly connectString: string;
  readonly servers: readonly EnsembleServer[];
  /** Waits until there is one that is not paused or cut off from its quorum. */
  leader(): Promise<EnsembleServer>;
  /** Ends a session as if it had timed out. Its client hears of it shortly after. */
  expireSession(sessionId: bigint): Promise<void>;
  /** Cuts these servers off from the others, silently and in place of any earlier partition. Clients reach both sides. */
  partition(servers: readonly EnsembleServer[]): void;
  /** Cuts a session's client off from all servers, silently. Unless `heal` comes in time, the session expires. */
  isolate(sessionId: bigint): void;
  /** Ends the partition and every isolation. */
  heal(): void;
  /** Closes a session's connection, once it has one. The session lives on, and its client reconnects. */
  dropConnection(sessionId: bigint): Promise<void>;
  /** Lets the server carry out the session's next write, and closes the connection in place of the reply. */
  loseReply(sessionId: bigint, options?: LoseReplyOptions): LostReply;
  /** Stops all servers and deletes their data. */
  stop(): Promise<void>;
}
