/** What the frontend is told of the server's state. The replica decides it. */
export interface Serving {
  /**
   * While it is `waiting` for a leader, connections stay and nothing is answered. While it is `holding`, only those with a
   * session stay. In any other mode but `serving` and `readOnly`, a client that asks for a session is hung up on.
   */
  readonly mode: "loading" | "waiting" | "holding" | "serving" | "refusing" | "readOnly" | "stopped";
  readonly isLeading: boolean;
  /** Under ZooKeeper's leader, a `sync` is no more than ZooKeeper's own. */
  readonly hasWeakBarriers?: boolean;
}

export function isAnswering({ mode }: Serving): boolean {
  return mode === "serving" || mode === "readOnly";
}
