/** One node. Each path gets a view of its own, so nothing that was read for one node can show under another. */

import { Fragment } from "preact";
import { useContext, useState } from "preact/hooks";
import { printable } from "../../../base/printable.ts";
import { Permission } from "../../../protocol/codes.ts";
import type { Acl } from "../../../protocol/records.ts";
import type { NodeDetails, NodeStat } from "../../messages.ts";
import { AclList } from "../acl-list.tsx";
import { type CallError, call } from "../api.ts";
import { AclDialog } from "../dialogs/acl-dialog.tsx";
import { CreateDialog } from "../dialogs/create-dialog.tsx";
import { DeleteDialog } from "../dialogs/delete-dialog.tsx";
import type { NodeDialog } from "../dialogs/dialog.tsx";
import { EditDialog } from "../dialogs/edit-dialog.tsx";
import { count, moment } from "../format.ts";
import { useRepeat } from "../hooks.ts";
import { loginsOf } from "../logins.ts";
import { Card, Notice } from "../parts.tsx";
import { StatusContext } from "../pulse.ts";
import { addressOf } from "../route.ts";
import { HistoryCard } from "./history-card.tsx";
import { LockCard } from "./lock-card.tsx";
import { SizeCard } from "./size-card.tsx";
import { ValueCard } from "./value-card.tsx";

const CHECK_MS = 50;
const RETRY_MS = 1000;

interface Props {
  readonly path: string;
  /** The node is read again when this changes. */
  readonly stamp: string | undefined;
  /** Counts this page's writes. After one, no dialog opens until the node has been read again. */
  readonly writes: number;
  onOpen(Dialog: NodeDialog, details: NodeDetails): void;
  onWritten(): void;
}

interface Reading {
  readonly stamp?: string;
  readonly writes?: number;
  readonly details?: NodeDetails;
  readonly error?: CallError;
}

export function NodeView({ path, stamp, writes, onOpen, onWritten }: Props) {
  const { pulse } = useContext(StatusContext);
  const [reading, setReading] = useState<Reading>({});
  const { details, error } = reading;

  useRepeat(async () => {
    if (reading.writes === writes && reading.stamp === stamp) return CHECK_MS;
    try {
      setReading({ stamp, writes, details: await call("node", { path }) });
    } catch (caught) {
      const error = caught as CallError;
      const isAnswer = error.name === "NoNodeError" || error.name === "NoAuthError";
      // What was read before stays in view through an election.
      setReading(isAnswer ? { stamp, writes, error } : { ...reading, error });
      if (!isAnswer) return RETRY_MS;
    }
    return CHECK_MS;
  });

  const action = (label: string, Dialog: NodeDialog, isPossible = true) =>
    pulse?.readOnly === false && (
      <button
        type="button"
        class={Dialog === DeleteDialog ? "danger" : undefined}
        disabled={!details || reading.writes !== writes || !isPossible}
        onClick={() => details && onOpen(Dialog, details)}
      >
        {label}
      </button>
    );
  return (
    <article class="node">
      <header>
        <Breadcrumbs path={path} />
        <div class="actions">
          {action("New child", CreateDialog, details?.stat.ephemeralOwner === "0x0")}
          {action("Edit", EditDialog, details?.base64 !== undefined)}
          {action("Delete", DeleteDialog, path !== "/")}
        </div>
      </header>
      {!details && (error ? <Unreadable error={error} /> : <Notice title="Reading…" />)}
      {details?.line && <LockCard {...details.line} />}
      {details &&
        (details.base64 === undefined ? <HiddenValue acl={details.acl} /> : <ValueCard base64={details.base64} />)}
      {details && (
        <div class="pair">
          <StatCard stat={details.stat} />
          <Card title="ACL" aside={action("Edit ACL", AclDialog)}>
            <AclList acl={details.acl} />
          </Card>
        </div>
      )}
      {details && details.stat.numChildren > 0 && <SizeCard key="size" path={path} />}
      {pulse?.hasFeed && (
        <HistoryCard key="history" path={path} details={details} writes={writes} onWritten={onWritten} />
      )}
    </article>
  );
}

function Breadcrumbs({ path }: { path: string }) {
  const names = path.split("/").slice(1);
  return (
    <h1>
      {names.map((name, index) => {
        const upTo = `/${names.slice(0, index + 1).join("/")}`;
        return (
          <Fragment key={upTo}>
            <span>/</span>
            {upTo === path ? printable(name) : <a href={addressOf(upTo)}>{printable(name)}</a>}
          </Fragment>
        );
      })}
    </h1>
  );
}

function Unreadable({ error }: { error: CallError }) {
  const logins = loginsOf(useContext(StatusContext).pulse?.identities ?? []).join(", ");
  if (error.name === "NoNodeError") {
    return (
      <Notice title="There is no such node">It was deleted, or never made. It will show here if it appears.</Notice>
    );
  }
  if (error.name !== "NoAuthError")
    return (
      <Notice isError title="This node cannot be read just now">
        {error.message}
      </Notice>
    );
  return (
    <Notice isError title="The ACL hides this node">
      It grants {logins || "the console"} neither read nor admin, so the ACL itself is hidden too. It takes the super
      user, or a client that the ACL names, if there is one.
    </Notice>
  );
}

function HiddenValue({ acl }: { acl: readonly Acl[] }) {
  const hasReaders = acl.some(({ perms }) => perms & Permission.read);
  return (
    <Card title="Value">
      <Notice isError title="The ACL hides the value and the children">
        {hasReaders ? "Only those to whom it grants read can see them." : "It grants read to nobody."} The console has
        the admin permission, so its login can change that.
      </Notice>
    </Card>
  );
}

function StatCard({ stat }: { stat: NodeStat }) {
  const facts = {
    Version: stat.version,
    Children: count(stat.numChildren),
    Created: moment(stat.ctime),
    Modified: moment(stat.mtime),
    cZxid: stat.czxid,
    mZxid: stat.mzxid,
    pZxid: stat.pzxid,
    "Ephemeral owner": stat.ephemeralOwner === "0x0" ? "none" : stat.ephemeralOwner,
    "Child version": stat.cversion,
    "ACL version": stat.aversion,
  };
  return (
    <Card title="Stat">
      <dl>
        {Object.entries(facts).map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
    </Card>
  );
}
