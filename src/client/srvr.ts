import { connect as connectPlain } from "node:net";
import { type ConnectionOptions, connect as connectTls } from "node:tls";
import type { Address } from "../contracts/membership.ts";
import { socketProblem } from "./socket-problem.ts";

const PATIENCE_MS = 3000;
const MAX_ANSWER_LENGTH = 64 * 1024;

export interface ServerState {
  /** As `srvr` gives it, or "not serving", "unreachable" or "unknown". */
  readonly role: string;
  readonly zxid?: bigint;
  readonly clients?: number;
  readonly znodes?: number;
  /** Packets, since the server started. */
  readonly received?: number;
  readonly version?: string;
  readonly problem?: string;
  /** A Zabra server that serves under ZooKeeper's leader, and how often its tree has differed from that one's. */
  readonly standby?: { readonly kind: string; readonly differences: number };
}

/** What a server, Zabra or ZooKeeper, says to `srvr`. It never rejects. */
export function askSrvr(address: Address, tls: ConnectionOptions | undefined): Promise<ServerState> {
  return askWord(address, tls, "srvr").then(readAnswer, (error: NodeJS.ErrnoException) => ({
    role: "unreachable",
    problem: socketProblem(error),
  }));
}

/** Stops reading once the answer is longer than `maxLength`. */
export async function askWord(
  address: Address,
  tls: ConnectionOptions | undefined,
  word: string,
  maxLength = MAX_ANSWER_LENGTH,
): Promise<string> {
  const socket = tls ? connectTls({ ...tls, ...address }) : connectPlain(address);
  const timer = setTimeout(() => socket.destroy(new Error(`no answer in ${PATIENCE_MS / 1000} seconds`)), PATIENCE_MS);
  let answer = "";
  try {
    socket.setEncoding("utf8").write(word);
    for await (const chunk of socket) {
      answer += chunk;
      if (answer.length > maxLength) break;
    }
    return answer;
  } finally {
    clearTimeout(timer);
  }
}

function readAnswer(answer: string): ServerState {
  const field = (pattern: string): string | undefined => new RegExp(`^${pattern}`, "m").exec(answer)?.[1];
  const problem = field("(Not serving.*)");
  if (answer.includes("not currently serving requests")) return { role: "not serving", problem };
  const [role, zxid] = [field("Mode: (.+)"), field("Zxid: (0x[\\da-f]+)")];
  if (!role || !zxid) {
    const causes = "Is this its client port? Does it need --tls? Has this host used up maxClientCnxns?";
    return { role: "unknown", problem: `it ${answer ? "does not answer as ZooKeeper does" : "hung up"}. ${causes}` };
  }
  const kind = field("ZooKeeper in charge: this is a (\\w+)");
  return {
    role,
    zxid: BigInt(zxid),
    // One of the connections is the one that asked.
    clients: Math.max(0, Number(field("Connections: (\\d+)") ?? 0) - 1),
    znodes: Number(field("Node count: (\\d+)") ?? 0),
    received: Number(field("Received: (\\d+)") ?? 0),
    version: field("Zookeeper version: ([^,\\n]+)"),
    ...(kind ? { standby: { kind, differences: Number(field("Digests compared/differed: \\d+/(\\d+)")) } } : {}),
    problem,
  };
}
