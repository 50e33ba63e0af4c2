/** The tree with its search box, beside the selected node. */
import { useLayoutEffect, useReducer, useRef, useState } from "preact/hooks";
import { printable } from "../../../base/printable.ts";
import { pathFault } from "../../../protocol/paths.ts";
import type { NodeDetails } from "../../messages.ts";
import type { NodeDialog } from "../dialogs/dialog.tsx";
import { Notice } from "../parts.tsx";
import { useChanges } from "../pulse.ts";
import { go, trimPath } from "../route.ts";
import { NodeView } from "./node-view.tsx";
import { summaryOf, useSearch } from "./search.ts";
import { TreeList } from "./tree-list.tsx";
import { TreeModel } from "./tree-model.ts";

/** A dialog keeps the node as it was when it opened, whatever is selected or changes later. */
interface Opened {
  readonly Dialog: NodeDialog;
  readonly path: string;
  readonly details: NodeDetails;
}

export function TreeView({ selected, isShown }: { selected: string; isShown: boolean }) {
  const [, redraw] = useReducer<number, void>((draws) => draws + 1, 0);
  const [model] = useState(() => new TreeModel(() => redraw()));
  const [text, setText] = useState("");
  const { found, problem, again } = useSearch(text);
  const [wantsFirstMatch, setWantsFirstMatch] = useState(false);
  const [opened, setOpened] = useState<Opened>();
  const [writes, setWrites] = useState(0);
  const searchRef = useRef<HTMLInputElement>(null);
  const listRef = useRef<HTMLDivElement>(null);
  const fault = pathFault(selected);

  useChanges(() => model.markStale());

  useLayoutEffect(() => {
    if (!text && !fault) model.reveal(selected);
    model.markStale();
  }, [selected, text]);

  // Enter waits for the results of the text that it was pressed on, unless the user moves on first.
  useLayoutEffect(() => setWantsFirstMatch(false), [selected]);
  useLayoutEffect(() => {
    if (!wantsFirstMatch || !found) return;
    setWantsFirstMatch(false);
    if (found.paths.length === 0 || document.activeElement !== searchRef.current) return;
    go(found.paths[0]);
    listRef.current?.focus();
  }, [wantsFirstMatch, found]);

  useLayoutEffect(() => {
    const onKey = (event: KeyboardEvent): void => {
      if (event.key !== "/" || !searchRef.current || (event.target as Element).closest("input, dialog")) return;
      event.preventDefault();
      searchRef.current.focus();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);

  const onSearchInput = (typed: string): void => {
    setText(typed);
    setWantsFirstMatch(false);
  };
  const onSearchKey = (event: KeyboardEvent): void => {
    if (event.key !== "Enter" && event.key !== "ArrowDown") return;
    event.preventDefault();
    const isWholePath = event.key === "Enter" && !pathFault(trimPath(text));
    if (isWholePath) go(trimPath(text));
    if (isWholePath || !text) listRef.current?.focus();
    else setWantsFirstMatch(true);
  };
  const onDialogClose = (hasTried: boolean): void => {
    setOpened(undefined);
    if (!hasTried) return;
    setWrites(writes + 1);
    model.markStale();
    listRef.current?.focus();
  };

  const matches = text ? (found?.paths ?? []).map((path) => ({ path, label: path, depth: 0 })) : undefined;
  const stat = model.stats.get(selected);
  return (
    <>
      {isShown && (
        <main class="tree-view">
          <aside>
            <div class="search">
              <input
                ref={searchRef}
                type="search"
                placeholder="Search paths"
                aria-label="Search paths"
                spellcheck={false}
                value={text}
                onInput={(event) => onSearchInput(event.currentTarget.value)}
                onKeyDown={onSearchKey}
              />
              <kbd>/</kbd>
            </div>
            <p class="summary" role="status">
              {text && (found ? summaryOf(found) : problem ? `The search failed: ${problem}` : "Searching…")}
              {(problem || found?.hasGap) && (
                <button type="button" onClick={again}>
                  Search again
                </button>
              )}
            </p>
            <TreeList model={model} matches={matches} selected={fault ? undefined : selected} listRef={listRef} />
          </aside>
          {fault ? (
            <Notice isError title="The address holds no valid path">
              <code>{printable(selected)}</code>: {fault}.
            </Notice>
          ) : (
            <NodeView
              key={selected}
              path={selected}
              // A hidden node has no Stat that would tell of a change.
              stamp={stat === "denied" ? String(model.round) : JSON.stringify(stat)}
              writes={writes}
              onWritten={() => onDialogClose(true)}
              onOpen={(Dialog, details) => setOpened({ Dialog, path: selected, details })}
            />
          )}
        </main>
      )}
      {opened && <opened.Dialog path={opened.path} details={opened.details} onClose={onDialogClose} />}
    </>
  );
}
