import type { ComponentChildren } from "preact";
import type { Coverage } from "../../../protocol/control.ts";
import { pathFault } from "../../../protocol/paths.ts";
import type { CallError } from "../api.ts";
import { Notice, PathLink, Tail } from "../parts.tsx";

/** A session, or an address alone, as the user saw it when they chose to act. */
export interface Suspect {
  readonly session?: string;
  readonly address?: string;
  readonly logins?: readonly string[];
}

/** It is missing on a read-only console. */
export type OnAct = ((act: "kill" | "limit", suspect: Suspect) => void) | undefined;

export function Pending({ error, children }: { error?: CallError; children: string }) {
  return error ? (
    <Notice isError title="There is no answer">
      {error.message}
    </Notice>
  ) : (
    <Notice title={children} />
  );
}

export function Gaps({ missing }: Coverage) {
  return missing.length === 0 ? null : (
    <p class="problem">No answer from server {missing.join(", ")}, so this may be incomplete.</p>
  );
}

/** The path is the servers' own, and `/parent/*` leads to the parent. One that is invalid, or was cut short, leads nowhere. */
export function ServerPath({ path, chroot }: { path: string; chroot: string }) {
  const node = path.replace(/\/\*$/, "") || "/";
  const isReachable = `${node}/`.startsWith(`${chroot}/`) && !pathFault(node) && !/…\*?$/.test(path);
  return isReachable ? <PathLink path={node.slice(chroot.length) || "/"} label={path} /> : <Tail text={path} />;
}

export function ActButtons({ suspect, onAct }: { suspect: Suspect; onAct: OnAct }) {
  return !onAct ? null : (
    <span class="acts">
      <button type="button" onClick={() => onAct("limit", suspect)}>
        Limit
      </button>
      {suspect.session && (
        <button type="button" class="danger" onClick={() => onAct("kill", suspect)}>
          Kill
        </button>
      )}
    </span>
  );
}

/** Where it is too wide, it scrolls by itself. */
export function Table({
  label,
  head,
  children,
}: {
  label: string;
  head: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <div class="table">
      <table aria-label={label}>
        <thead>
          <tr>{head}</tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}
