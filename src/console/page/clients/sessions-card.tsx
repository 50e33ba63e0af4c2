import { useState } from "preact/hooks";
import { spellDuration } from "../../../base/durations.ts";
import { printable } from "../../../base/printable.ts";
import type { SessionDetails } from "../../../protocol/control.ts";
import { call } from "../api.ts";
import { count, plural } from "../format.ts";
import { Card, Notice } from "../parts.tsx";
import { trimPath } from "../route.ts";
import { ActButtons, Gaps, type OnAct, Pending, ServerPath } from "./parts.tsx";
import { usePolled } from "./polling.ts";

const EVERY_MS = 3000;
const TYPING_MS = 200;

/** `acts` counts what the user has done, so that the list shows it at once. */
export function SessionsCard({ sought, acts, onAct }: { sought: string; acts: number; onAct: OnAct }) {
  const [typed, setTyped] = useState(sought);
  const text = trimPath(typed.trim());
  const { value, error } = usePolled(`${acts} ${text}`, EVERY_MS, () => call("findSessions", { text }), TYPING_MS);
  const { sessions = [], total = 0, chroot = "" } = value ?? {};
  return (
    <Card
      title="Sessions"
      aside={value && (total > sessions.length ? `${sessions.length} of ${count(total)}` : count(total))}
    >
      <input
        type="search"
        aria-label="Find sessions"
        placeholder="Id, address, login or path"
        spellcheck={false}
        value={typed}
        onInput={(event) => setTyped(event.currentTarget.value)}
      />
      {value ? <Gaps missing={value.missing} /> : <Pending error={error}>Asking the servers…</Pending>}
      {value && total === 0 && <Notice title="No session matches" />}
      <ul class="lines found">
        {sessions.map((details) => (
          <Session key={details.session} details={details} chroot={chroot} onAct={onAct} />
        ))}
      </ul>
    </Card>
  );
}

function Session({ details, chroot, onAct }: { details: SessionDetails; chroot: string; onAct: OnAct }) {
  const { session, state, address, server, logins = [], ephemerals, ephemeralCount, isOperator } = details;
  const facts = [
    address === undefined ? "address unknown" : `${address} on server ${server}`,
    ...logins,
    `${spellDuration(Date.now() - details.openedAt)} old`,
    `${count(details.watches)}\u00a0${details.watches === 1 ? "watch" : "watches"}`,
    plural(ephemeralCount, "ephemeral").replace(" ", "\u00a0"),
  ];
  const more = ephemeralCount - ephemerals.length;
  return (
    <li>
      <div class="who">
        <code>{session}</code>
        <span class={state === "connected" ? "tag up" : "tag down"}>{state}</span>
        {isOperator ? <span class="tag">operator</span> : <ActButtons suspect={details} onAct={onAct} />}
      </div>
      <div class="muted">{printable(facts.join(" · "))}</div>
      <div class="tags">
        {ephemerals.map(({ path }) => (
          <ServerPath key={path} path={path} chroot={chroot} />
        ))}
        {more > 0 && `and ${count(more)} more`}
      </div>
    </li>
  );
}
