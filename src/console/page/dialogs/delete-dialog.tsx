import { useLayoutEffect, useState } from "preact/hooks";
import { printable } from "../../../base/printable.ts";
import { parentPath } from "../../../protocol/paths.ts";
import type { Input, Removal, SubtreeCount } from "../../messages.ts";
import { call } from "../api.ts";
import { count, plural } from "../format.ts";
import { sleep } from "../hooks.ts";
import { go } from "../route.ts";
import { Checkbox, Dialog, type NodeDialogProps, seen, TextField } from "./dialog.tsx";

const PROGRESS_EVERY_MS = 200;
const STOP_PATIENCE_MS = 10_000;

const UNDO_NOTE = "Only an undo from a server's files or a backup can bring it back.";

const EXPLANATIONS: Record<string, string | undefined> = {
  BadVersionError: "The node has changed since you opened it, so nothing was deleted. Cancel to see it as it is now.",
  NotEmptyError: "The node has gained children, so nothing was deleted. Cancel to see them.",
};

/** Nobody can see how many spaces a name has, how its accents are encoded, or its characters of no width. */
const asRead = (name: string) =>
  name
    .normalize()
    .replace(/\p{Cf}/gu, "")
    .replace(/\s+/g, " ")
    .trim();

export function DeleteDialog(props: NodeDialogProps) {
  return props.details.stat.numChildren > 0 ? <DeleteSubtree {...props} /> : <DeleteLeaf {...props} />;
}

function DeleteLeaf({ path, details, onClose }: NodeDialogProps) {
  const remove = async (signal: AbortSignal): Promise<void> => {
    await call("remove", seen(path, details.stat), signal).catch(rethrowExplained);
    go(parentPath(path), "replace");
  };
  return (
    <Dialog title="Delete this node?" path={path} verb="Delete" isDangerous onSubmit={remove} onClose={onClose}>
      <p>{UNDO_NOTE}</p>
    </Dialog>
  );
}

function DeleteSubtree({ path, details, onClose }: NodeDialogProps) {
  const name = printable(path.slice(path.lastIndexOf("/") + 1));
  const [counted, setCounted] = useState<SubtreeCount | Error>();
  const [typed, setTyped] = useState("");
  const [withNewcomers, setWithNewcomers] = useState(false);
  const [progress, setProgress] = useState<number>();
  const recount = (): void => {
    setCounted(undefined);
    call("countSubtree", { path }).then(setCounted, setCounted);
  };
  useLayoutEffect(recount, []);

  const remove = async (stop: AbortSignal): Promise<void> => {
    if (!typed || asRead(typed) !== asRead(name))
      throw new Error("That is not the node's name, so nothing was deleted.");
    const countedAt = counted instanceof Error ? undefined : counted?.zxid;
    if (!countedAt && !withNewcomers) throw new Error("The nodes have not been counted, so nothing was deleted.");
    const input = {
      ...seen(path, details.stat),
      id: String(Math.random()),
      countedAt: countedAt ?? "0x0",
      withNewcomers,
    };
    try {
      const removal = await removeSubtree(input, stop, setProgress);
      if (removal.problem) throw new Error(reportOf(removal));
    } catch (error) {
      // What is left may be another subtree than the one that was confirmed.
      setTyped("");
      recount();
      rethrowExplained(error as Error);
    }
    go(parentPath(path), "replace");
  };
  return (
    <Dialog title="Delete this subtree?" path={path} verb="Delete" isDangerous onSubmit={remove} onClose={onClose}>
      <p>
        {counted instanceof Error
          ? `The nodes below it could not be counted: ${counted.message}`
          : counted
            ? `It goes with the ${plural(counted.below, "node")} below it. ${UNDO_NOTE}`
            : "Counting the nodes below it…"}
      </p>
      <TextField label={`To confirm, type its name: ${name}`} value={typed} onInput={setTyped} />
      <Checkbox
        label="Also delete nodes that were not counted, such as new ones"
        checked={withNewcomers}
        onChange={setWithNewcomers}
      />
      <p class="muted" role="status">
        {progress !== undefined && `${plural(progress, "node")} deleted so far`}
      </p>
    </Dialog>
  );
}

/** A stop is passed on with the questions about progress, so that the answer still comes, with its count. */
async function removeSubtree(
  input: Input<"removeSubtree">,
  stop: AbortSignal,
  onProgress: (deleted: number | undefined) => void,
): Promise<Removal> {
  const waiting = new AbortController();
  stop.addEventListener("abort", () => setTimeout(() => waiting.abort(), STOP_PATIENCE_MS));
  const follow = async (): Promise<void> => {
    while (!waiting.signal.aborted) {
      const deleted = await call("removalProgress", { id: input.id, stop: stop.aborted }).catch(() => undefined);
      if (!waiting.signal.aborted) onProgress(deleted);
      await sleep(PROGRESS_EVERY_MS);
    }
  };
  void follow();
  return call("removeSubtree", input, waiting.signal).finally(() => {
    waiting.abort();
    onProgress(undefined);
  });
}

function reportOf({ deleted, inDoubt, problem = "" }: Removal): string {
  const cause = printable(problem).replace(/\.?$/, ".");
  if (deleted + inDoubt === 0) return `${cause} Nothing was deleted.`;
  return `${cause} It had deleted ${plural(deleted, "node")}${inDoubt ? `, and perhaps ${count(inDoubt)} more` : ""}.`;
}

function rethrowExplained(error: Error): never {
  throw EXPLANATIONS[error.name] ? new Error(EXPLANATIONS[error.name]) : error;
}
