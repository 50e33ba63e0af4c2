import { useState } from "preact/hooks";
import { printable } from "../../../base/printable.ts";
import type { SessionLine, SessionList } from "../../messages.ts";
import { call } from "../api.ts";
import { count } from "../format.ts";
import { useRepeat } from "../hooks.ts";
import { Card, Notice, PathLink, Tail } from "../parts.tsx";

const EVERY_MS = 3000;
const HIDDEN_CHECK_MS = 200;

export function SessionsPanel() {
  const [list, setList] = useState<SessionList>();
  useRepeat(async () => {
    // `dump` costs a server some work, so it is asked only while someone looks.
    if (document.hidden) return HIDDEN_CHECK_MS;
    setList(await call("sessions", {}));
    return EVERY_MS;
  });
  const { sessions = [], total = 0 } = list ?? {};
  return (
    <Card
      title="Sessions"
      aside={total > 0 && (total > sessions.length ? `${sessions.length} of ${count(total)}` : count(total))}
    >
      <div class="scroll">{list ? <Sessions {...list} /> : <Notice title="Asking the servers…" />}</div>
    </Card>
  );
}

function Sessions({ sessions, own, chroot, refusedWords, problems }: SessionList) {
  return (
    <>
      {problems.map((problem) => (
        <p key={problem} class="problem">
          {printable(problem)}
        </p>
      ))}
      <ul class="lines sessions">
        {sessions.map((session) => (
          <Session key={session.id} session={session} isOwn={session.id === own} chroot={chroot} />
        ))}
      </ul>
      {refusedWords.length > 0 && (
        <Notice title={`The servers do not allow ${refusedWords.join(" or ")}`}>
          Sessions come from cons, and their ephemerals from dump. Allow them in each zoo.cfg, and restart the servers
          in turn:
          <code class="block">4lw.commands.whitelist=srvr,cons,dump</code>
        </Notice>
      )}
      {sessions.length + refusedWords.length + problems.length === 0 && (
        <Notice title="No sessions">No server reports one.</Notice>
      )}
    </>
  );
}

function Session({ session, isOwn, chroot }: { session: SessionLine; isOwn: boolean; chroot: string }) {
  const { id, client, server, timeout = 0, ephemerals, ephemeralCount } = session;
  const linkTo = (path: string) =>
    path.startsWith(`${chroot}/`) ? (
      <PathLink key={path} path={path.slice(chroot.length)} label={path} />
    ) : (
      <Tail key={path} text={path} />
    );
  const more = ephemeralCount - ephemerals.length;
  return (
    <li>
      <div>
        <code>{id}</code>
        {isOwn && <span class="tag">this console</span>}
        {client && (
          <span class="muted" title={`Timeout: ${count(timeout)} ms`}>
            {printable(`${client} → ${server}`)}
          </span>
        )}
      </div>
      {ephemeralCount > 0 && (
        <div class="tags">
          {ephemerals.toSorted().map(linkTo)}
          {more > 0 && `and ${count(more)} more`}
        </div>
      )}
    </li>
  );
}
