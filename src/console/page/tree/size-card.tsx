import { useState } from "preact/hooks";
import { call } from "../api.ts";
import { bytes, count, plural } from "../format.ts";
import { useAnswer } from "../hooks.ts";
import { Card, PathLink } from "../parts.tsx";

type Sort = "bytes" | "nodes";

/** Measuring reads the whole subtree, so it waits to be asked. */
export function SizeCard({ path }: { path: string }) {
  const [asked, setAsked] = useState<{ sort: Sort }>();
  const { answer, problem } = useAnswer(asked, ({ sort }, signal) => call("usage", { path, sort }, signal));
  const button = (sort: Sort) => (
    <button type="button" onClick={() => setAsked({ sort })}>
      Measure {sort}
    </button>
  );
  const sort = asked?.sort ?? "bytes";
  return (
    <Card
      title="Size"
      aside={
        <>
          {button("bytes")}
          {button("nodes")}
        </>
      }
    >
      {asked && (
        <ol class="lines sizes">
          {!answer && <li class={problem ? "problem" : "muted"}>{problem ?? "Measuring…"}</li>}
          {answer && (
            <li class="muted">
              {answer.complete ? "In all" : "It stopped after ten seconds, so use zabra du. Until then"}:{" "}
              {plural(answer.nodes, "node")} ({count(answer.ephemerals)} ephemeral), with {bytes(answer.bytes)} of
              values.
              {answer.hidden > 0 && ` ACLs hide ${plural(answer.hidden, "more node")}, and all below.`}
            </li>
          )}
          {answer?.children.map((child) => (
            <li key={child.path} class="size">
              <PathLink path={child.path} label={child.path.slice(child.path.lastIndexOf("/") + 1)} />
              <meter value={child[sort]} max={answer[sort] || 1} aria-hidden="true" />
              <span>{plural(child.nodes, "node")}</span>
              <span>{bytes(child.bytes)}</span>
            </li>
          ))}
          {answer && answer.omitted > 0 && <li class="muted">and {count(answer.omitted)} smaller</li>}
        </ol>
      )}
    </Card>
  );
}
