import { useContext, useRef, useState } from "preact/hooks";
import { printable } from "../../../base/printable.ts";
import type { ChangeLine } from "../../messages.ts";
import { CHANGE_VERBS, clock } from "../format.ts";
import { Card, Notice, PathLink } from "../parts.tsx";
import { StatusContext, useChanges } from "../pulse.ts";

const SHOWN = 100;

type Lines = readonly (ChangeLine & { readonly number: number })[];

/** The latest changes, newest first. */
export function useChangeLines(): Lines {
  const [lines, setLines] = useState<Lines>([]);
  const total = useRef(0);
  useChanges((changes) => {
    const added = changes
      .slice(-SHOWN)
      .map((change) => ({ ...change, number: total.current++ }))
      .reverse();
    setLines((earlier) => [...added, ...earlier].slice(0, SHOWN));
  });
  return lines;
}

export function ChangesPanel({ lines }: { lines: Lines }) {
  const { pulse } = useContext(StatusContext);
  const [paused, setPaused] = useState<Lines>();
  const shown = paused ?? lines;
  const aside = (
    <>
      {pulse?.hasFeed === false && "From a watch, so without values"}
      <button type="button" onClick={() => setPaused(paused ? undefined : lines)}>
        {paused ? "Resume" : "Pause"}
      </button>
    </>
  );
  return (
    <Card title="Changes" aside={aside}>
      <div class="scroll">
        {pulse?.streamProblem ? (
          <Notice isError title="The stream has stopped">
            {printable(pulse.streamProblem)}
          </Notice>
        ) : (
          shown.length === 0 && (
            <Notice title="None seen yet">Changes that the console may read show here as they commit.</Notice>
          )
        )}
        <ol class="lines changes">
          {shown.map((line) => (
            <Change key={line.number} {...line} />
          ))}
        </ol>
      </div>
    </Card>
  );
}

function Change({ type, path, time, zxid, preview }: ChangeLine) {
  const when = <time title={zxid}>{clock(time)}</time>;
  if (type === "missed") return <li class="muted">{when}Changes may have been missed here</li>;
  return (
    <li>
      {when}
      <span class="tag" data-change={type}>
        {CHANGE_VERBS[type] ?? type}
      </span>
      <PathLink path={path} />
      {preview && <code class="muted">{printable(preview.replace(/\s+/g, " "))}</code>}
    </li>
  );
}
