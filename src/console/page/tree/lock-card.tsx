import { printable } from "../../../base/printable.ts";
import type { LockLine } from "../../messages.ts";
import { count, moment, plural } from "../format.ts";
import { Card, PathLink } from "../parts.tsx";

export function LockCard({ places, holders, waiters }: LockLine) {
  const more = holders + waiters - places.length;
  return (
    <Card title="Lock or election" aside={`${plural(holders, "holder")} · ${plural(waiters, "waiter")}`}>
      <ol class="lines places">
        {places.map(({ path, holds, isReader, owner }) => (
          <li key={path}>
            <span class={holds ? "tag up" : "tag"}>
              {holds ? "holds" : "waits"}
              {isReader && " to read"}
            </span>
            <PathLink path={path} label={path.slice(path.lastIndexOf("/") + 1)} />
            {owner && (
              <span class="muted">
                {owner.value && <code>{printable(owner.value)} · </code>}
                {owner.session === "0x0" ? (
                  "not ephemeral"
                ) : (
                  <a href={`#clients?${owner.session}`}>session {owner.session}</a>
                )}{" "}
                · in line since {moment(owner.since)}
              </span>
            )}
          </li>
        ))}
        {more > 0 && <li class="muted">and {count(more)} more</li>}
      </ol>
    </Card>
  );
}
