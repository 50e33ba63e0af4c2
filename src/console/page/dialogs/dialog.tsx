/** What all dialogs share. One stays open, with all that was typed, until it succeeds or is cancelled. */
import type { ComponentChildren, FunctionComponent } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { printable } from "../../../base/printable.ts";
import type { NodeDetails, NodeStat, Seen } from "../../messages.ts";
import { CallError } from "../api.ts";

export interface NodeDialogProps {
  readonly path: string;
  readonly details: NodeDetails;
  /** `hasTried` says that something may have been written. */
  onClose(hasTried: boolean): void;
}

export type NodeDialog = FunctionComponent<NodeDialogProps>;

interface Props extends Pick<NodeDialogProps, "path" | "onClose"> {
  readonly title: string;
  readonly verb: string;
  readonly isDangerous?: boolean;
  readonly children: ComponentChildren;
  /** The signal aborts when the user stops the work. */
  onSubmit(signal: AbortSignal): Promise<void>;
}

export const seen = (path: string, { version, czxid }: NodeStat): Seen => ({ path, version, czxid });

export function Dialog({ title, path, verb, isDangerous, children, onSubmit, onClose }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const hasTried = useRef(false);
  const [work, setWork] = useState<AbortController>();
  const [problem, setProblem] = useState("");
  useLayoutEffect(() => dialog.current?.showModal(), []);
  // A browser may close a dialog unasked, as on a phone's Back, and nothing may go on unseen after that.
  useLayoutEffect(() => () => work?.abort(), [work]);

  useLayoutEffect(() => {
    if (problem) dialog.current?.querySelector("footer")?.scrollIntoView({ block: "nearest" });
  }, [problem]);

  const submit = async (event: Event): Promise<void> => {
    event.preventDefault();
    if (work) return;
    const running = new AbortController();
    hasTried.current = true;
    setWork(running);
    setProblem("");
    try {
      await onSubmit(running.signal);
      dialog.current?.close();
    } catch (error) {
      setProblem(explain(error as Error, running.signal.aborted));
    }
    setWork(undefined);
  };
  // While work runs the dialog stays, so that it can tell how the work ended.
  const cancel = (): void => (work ? work.abort() : dialog.current?.close());
  // A held key or a double click must not answer a question that its first press has only just raised.
  const onClick = (event: MouseEvent): void => {
    if (event.detail > 1) event.preventDefault();
  };
  const onKey = (event: KeyboardEvent): void => {
    const hasModifier = event.ctrlKey || event.metaKey;
    const confirms = event.key === "Enter" && (hasModifier || !(event.target instanceof HTMLTextAreaElement));
    const stops = event.key === "Escape" && work;
    if (stops || (confirms && (hasModifier || event.repeat))) event.preventDefault();
    if (stops) cancel();
    if (confirms && hasModifier && !event.repeat) dialog.current?.querySelector("form")?.requestSubmit();
  };

  return (
    <dialog ref={dialog} class="dialog" aria-label={title} onKeyDown={onKey} onClose={() => onClose(hasTried.current)}>
      <form onSubmit={submit}>
        <h2>{title}</h2>
        <code>{printable(path)}</code>
        {children}
        <p class="problem" role="alert">
          {problem}
        </p>
        <footer>
          <button type="button" onClick={cancel}>
            {work ? "Stop" : "Cancel"}
          </button>
          <button type="submit" onClick={onClick} class={isDangerous ? "primary danger" : "primary"}>
            {work ? "Working…" : verb}
          </button>
        </footer>
      </form>
    </dialog>
  );
}

function explain(error: Error, wasStopped: boolean): string {
  if (!(error instanceof CallError && error.isInDoubt)) return error.message;
  const cause = wasStopped ? "You stopped waiting for the answer." : error.message.replace(/\.?$/, ".");
  return `${cause} It is not known whether this took effect.`;
}

export function TextField({ label, value, onInput }: { label: string; value: string; onInput(value: string): void }) {
  return (
    <label class="field">
      <span>{label}</span>
      <input
        spellcheck={false}
        autocomplete="off"
        value={value}
        onInput={(event) => onInput(event.currentTarget.value)}
      />
    </label>
  );
}

export function Checkbox({
  label,
  checked,
  onChange,
}: {
  label: string;
  checked: boolean;
  onChange(to: boolean): void;
}) {
  return (
    <label class="option">
      <input type="checkbox" checked={checked} onChange={(event) => onChange(event.currentTarget.checked)} />
      {label}
    </label>
  );
}
