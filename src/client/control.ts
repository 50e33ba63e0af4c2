/** The requests of an operator's tools. The command line and the console use them; they are not part of the API. */
import { Code, Op } from "../protocol/codes.ts";
import type { Answer, ControlApi, Coverage, Outcome, Question, SessionDetails } from "../protocol/control.ts";
import { Extension } from "../protocol/extensions.ts";
import type { Request } from "./call.ts";
import type { Client } from "./client.ts";
import { NoAuthError, UnimplementedError, ZooKeeperError } from "./errors.ts";

export async function askControl<Name extends keyof ControlApi>(
  zk: Client,
  ask: Name,
  question: Question<Name>,
  signal?: AbortSignal,
): Promise<Answer<Name>> {
  const request = {
    op: Op.control,
    extension: Extension.control,
    unordered: true,
    write: (writer) => writer.string(JSON.stringify({ ask, ...question })),
    read: (reader) => JSON.parse(reader.string() ?? ""),
  } satisfies Request<Outcome<Answer<Name>>>;
  const outcome: Outcome<Answer<Name>> = await zk.link.submit(request, signal).catch((error) => {
    if (!(error instanceof UnimplementedError)) throw error;
    throw new UnimplementedError(
      {},
      "This server cannot do that: it is Apache ZooKeeper, or an older release of Zabra.",
    );
  });
  if ("result" in outcome) return outcome.result;
  const { code, message } = outcome;
  if (code === Code.NoAuth) throw new NoAuthError({}, message);
  if (code === Code.Unimplemented) throw new UnimplementedError({}, message);
  throw new ZooKeeperError(code, message, { outcome: code === Code.OperationTimeout ? "unknown" : "refused" });
}

/** With a path, the session that has the oldest node there comes first, as a lock's holder does. Otherwise those with the most. */
export async function listSessions(
  zk: Client,
  targets: string[],
  path?: string,
): Promise<Coverage & { sessions: SessionDetails[] }> {
  const sessions: SessionDetails[] = [];
  const missing = new Set<number>();
  let cursor: number | undefined;
  do {
    const page = await askControl(zk, "sessions", { targets, path: path && zk.chroot.toServer(path), cursor });
    sessions.push(...page.sessions);
    for (const id of page.missing) missing.add(id);
    cursor = page.cursor;
  } while (cursor !== undefined);
  const oldest = ({ ephemerals }: SessionDetails): bigint => BigInt(ephemerals[0].czxid);
  sessions.sort((a, b) =>
    path ? Number(oldest(a) - oldest(b)) : b.ephemeralCount - a.ephemeralCount || a.openedAt - b.openedAt,
  );
  return { sessions, missing: [...missing] };
}
