import { useState } from "preact/hooks";
import { printable } from "../../../base/printable.ts";
import type { HistoryLine, UndoPlan } from "../../messages.ts";
import { call } from "../api.ts";
import { count, moment, plural } from "../format.ts";
import { useAnswer } from "../hooks.ts";
import { Checkbox, Dialog, type NodeDialogProps } from "./dialog.tsx";

const LEFT_ALONE: Record<keyof UndoPlan["leftAlone"], string> = {
  acls: "Nodes that keep another ACL than they had",
  ephemerals: "Ephemerals left alone",
  ancestors: "Newer nodes that stay, because an ephemeral is below them",
  blocked: "Nodes that stay missing, because an ephemeral is in their place",
  lostEphemerals: "Ephemerals that only their owners can make again",
};

/** A line of the history or, without a time and a zxid, the last `rm -r` at or below the path. */
export type Mistake = Pick<HistoryLine, "path" | "type"> & Partial<Pick<HistoryLine, "before" | "time">>;

export function UndoDialog({ path, before, type, time, onClose }: Mistake & Pick<NodeDialogProps, "onClose">) {
  const [wishes, setWishes] = useState({
    onlyMissing: type === "deleted" || type === "aclChanged",
    acls: type === "aclChanged",
  });
  const { answer: plan, problem } = useAnswer(wishes, (input, signal) =>
    call("planUndo", { path, before, ...input }, signal),
  );
  const run = async (signal: AbortSignal): Promise<void> => {
    if (!plan) throw new Error("There is no plan yet, so nothing was changed.");
    if (isEmpty(plan)) return;
    await call("runUndo", { id: plan.id }, signal).catch((error) => {
      setWishes({ ...wishes });
      throw error;
    });
  };
  return (
    <Dialog title="Put this subtree back?" path={path} verb="Put it back" isDangerous onSubmit={run} onClose={onClose}>
      {time !== undefined && <p>It goes back to just before the change of {moment(time)}.</p>}
      {plan?.mistake && (
        <p>
          It goes back to {moment(plan.mistake.time)}, just before session {plan.mistake.session} deleted{" "}
          {plural(plan.mistake.deleted, "node")}.
        </p>
      )}
      <Checkbox
        label="Keep later values and newer nodes"
        checked={wishes.onlyMissing}
        onChange={(onlyMissing) => setWishes({ ...wishes, onlyMissing })}
      />
      <Checkbox
        label="Also put back the ACLs of nodes that exist"
        checked={wishes.acls}
        onChange={(acls) => setWishes({ ...wishes, acls })}
      />
      {plan ? <Plan {...plan} /> : <p class={problem ? "problem" : "muted"}>{problem ?? "Making a plan…"}</p>}
    </Dialog>
  );
}

const isEmpty = ({ counts }: UndoPlan): boolean => Object.values(counts).every((total) => total === 0);

function Plan(plan: UndoPlan) {
  const { counts, leftAlone, steps } = plan;
  const more = counts.create + counts.set + counts.delete + counts.acl - steps.length;
  const lines = [
    ...steps.map(({ step, path }) => `${step.padEnd(6)} ${printable(path)}`),
    ...(more > 0 ? [`and ${count(more)} more`] : []),
  ];
  return (
    <section class="field current" aria-label="Plan">
      <strong>
        {isEmpty(plan)
          ? "There is nothing to undo."
          : `${count(counts.create)} to create, ${count(counts.set)} to set, ${count(counts.delete)} to delete, ${count(counts.acl)} ACLs to set`}
      </strong>
      {lines.length > 0 && <pre>{lines.join("\n")}</pre>}
      {Object.entries(leftAlone).map(
        ([name, total]) =>
          total > 0 && <span key={name}>{`${LEFT_ALONE[name as keyof typeof leftAlone]}: ${count(total)}`}</span>,
      )}
      {!isEmpty(plan) && (
        <span>
          It stops at a node that has changed since this plan. Otherwise it runs to its end, even if you stop waiting.
        </span>
      )}
    </section>
  );
}
