import { useContext, useMemo, useState } from "preact/hooks";
import { printable } from "../../../base/printable.ts";
import type { HistoryLine, NodeDetails } from "../../messages.ts";
import { call } from "../api.ts";
import { EditDialog } from "../dialogs/edit-dialog.tsx";
import { type Mistake, UndoDialog } from "../dialogs/undo-dialog.tsx";
import { CHANGE_VERBS, count, moment } from "../format.ts";
import { useAnswer } from "../hooks.ts";
import { Card, PathLink } from "../parts.tsx";
import { StatusContext } from "../pulse.ts";

interface Props {
  readonly path: string;
  /** Missing where the node is gone. */
  readonly details?: NodeDetails;
  /** The history is read again after each write of this page. */
  readonly writes: number;
  onWritten(): void;
}

/** Reading it goes through the server's log, so it waits to be asked. */
export function HistoryCard({ path, details, writes, onWritten }: Props) {
  const { pulse } = useContext(StatusContext);
  const [readings, setReadings] = useState(0);
  const asked = useMemo(() => (readings > 0 ? { path } : undefined), [readings, writes]);
  const { answer, problem } = useAnswer(asked, (input, signal) => call("history", input, signal));
  const [undoing, setUndoing] = useState<Mistake>();
  const [reusing, setReusing] = useState<{ details: NodeDetails; before: string }>();
  const value = useAnswer(reusing, ({ before }, signal) => call("pastValue", { path, before }, signal));
  const onClose = (hasTried: boolean): void => {
    setUndoing(undefined);
    setReusing(undefined);
    if (hasTried) onWritten();
  };

  const lineOf = (line: HistoryLine, index: number) => (
    <li key={index} class="change">
      <time>{moment(line.time)}</time>
      <span class="tag" data-change={line.type}>
        {line.count > 1 && `${count(line.count)} `}
        {CHANGE_VERBS[line.type] ?? line.type}
      </span>
      <PathLink path={line.path} />
      <code class="muted">{printable((line.preview ?? "").replace(/\s+/g, " "))}</code>
      {pulse?.readOnly === false &&
        line.path === path &&
        line.preview !== undefined &&
        details?.base64 !== undefined && (
          <button type="button" onClick={() => setReusing({ details, before: line.before })}>
            Use this value
          </button>
        )}
      {pulse?.canUndo && (
        <button type="button" onClick={() => setUndoing(line)}>
          Undo
        </button>
      )}
    </li>
  );
  const aside = (
    <>
      {pulse?.canUndo && (
        <button type="button" onClick={() => setUndoing({ path, type: "deleted" })}>
          Undo the last rm -r
        </button>
      )}
      <button type="button" onClick={() => setReadings(readings + 1)}>
        {asked ? "Read again" : "Show history"}
      </button>
    </>
  );
  return (
    <Card title="History" aside={aside}>
      {asked && (
        <ol class="lines history">
          {!answer && <li class={problem ? "problem" : "muted"}>{problem ?? "Reading the log…"}</li>}
          {value.problem && <li class="problem">{value.problem}</li>}
          {answer?.lines.map(lineOf)}
          {answer && (
            <li class="muted">
              {answer.complete
                ? "The server's log has no earlier change that this login may read."
                : "Earlier changes are not shown."}
              {pulse?.readOnly === false &&
                !pulse.canUndo &&
                " To undo, start the console on a server's machine with --log zoo.cfg."}
            </li>
          )}
        </ol>
      )}
      {undoing && <UndoDialog {...undoing} onClose={onClose} />}
      {reusing && value.answer !== undefined && (
        <EditDialog path={path} details={reusing.details} proposed={value.answer} onClose={onClose} />
      )}
    </Card>
  );
}
