/** The tree's rows. Only those in view are elements, so their number does not matter. */
import type { RefObject } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { printable } from "../../../base/printable.ts";
import { parentPath } from "../../../protocol/paths.ts";
import { bytes, count } from "../format.ts";
import { useRepeat } from "../hooks.ts";
import { Tail } from "../parts.tsx";
import { go } from "../route.ts";
import type { Row, TreeModel } from "./tree-model.ts";

const ROW_HEIGHT = 28;
const SPARE_ROWS = 6;
const REFRESH_MS = 100;

interface Props {
  readonly model: TreeModel;
  /** Search results, which take the tree's place. */
  readonly matches?: readonly Row[];
  /** Missing where the address holds no valid path. */
  readonly selected?: string;
  readonly listRef: RefObject<HTMLDivElement | null>;
}

export function TreeList({ model, matches, selected, listRef }: Props) {
  const rows = matches ?? model.rows;
  const [view, setView] = useState({ top: 0, height: 0 });
  const measure = () => setView({ top: listRef.current?.scrollTop ?? 0, height: listRef.current?.clientHeight ?? 0 });
  // The list may just have shrunk.
  const top = Math.min(view.top, rows.length * ROW_HEIGHT - view.height);
  const first = Math.max(0, Math.floor(top / ROW_HEIGHT) - SPARE_ROWS);
  const shown = rows.slice(first, first + Math.ceil(view.height / ROW_HEIGHT) + 2 * SPARE_ROWS);
  const selectedIndex = () => rows.findIndex(({ path }) => path === selected);

  useRepeat(async () => {
    await model.refresh([selected ?? "/", ...shown.map(({ path }) => path)]);
    return REFRESH_MS;
  });

  useLayoutEffect(() => {
    const observer = new ResizeObserver(measure);
    if (listRef.current) observer.observe(listRef.current);
    return () => observer.disconnect();
  }, []);

  // It scrolls to a newly selected row as soon as there is one.
  const scrolledTo = useRef<string | undefined>(undefined);
  useLayoutEffect(() => {
    const list = listRef.current;
    const rowTop = scrolledTo.current === selected ? -1 : selectedIndex() * ROW_HEIGHT;
    if (!list || rowTop < 0) return;
    list.scrollTop = Math.min(rowTop, Math.max(list.scrollTop, rowTop + ROW_HEIGHT - list.clientHeight));
    scrolledTo.current = selected;
  });

  const canOpen = (path: string): boolean => {
    const stat = model.stats.get(path);
    return !matches && typeof stat === "object" && stat.numChildren > 0;
  };
  const toggle = (path: string): void => {
    if (canOpen(path)) model.setOpen(path, !model.open.has(path));
  };
  const onPress = (path: string, { target, detail, button }: MouseEvent): void => {
    if (button !== 0) return;
    if ((target as Element).matches(".twisty") || detail === 2) toggle(path);
    go(path);
  };
  const onKey = (event: KeyboardEvent): void => {
    const [index, path] = [selectedIndex(), selected ?? "/"];
    const page = Math.floor(view.height / ROW_HEIGHT) - 1;
    const moveTo = (to: number) => go(rows[Math.max(0, Math.min(to, rows.length - 1))].path, "step");
    const isOpen = canOpen(path) && model.open.has(path);
    const actions: Record<string, (() => void) | undefined> = {
      ArrowDown: () => moveTo(index + 1),
      ArrowUp: () => moveTo(index - 1),
      PageDown: () => moveTo(index + page),
      PageUp: () => moveTo(index - page),
      Home: () => moveTo(0),
      End: () => moveTo(Infinity),
      ArrowRight: () => (isOpen ? moveTo(index + 1) : toggle(path)),
      ArrowLeft: () => (isOpen ? toggle(path) : go(parentPath(path), "step")),
      Enter: () => toggle(path),
    };
    const action = actions[event.key];
    if (!action || event.altKey || rows.length === 0) return;
    event.preventDefault();
    action();
  };

  const rowOf = ({ path, label, depth }: Row) => {
    const known = model.stats.get(path);
    const stat = typeof known === "object" ? known : undefined;
    const branch = model.open.get(path);
    const problem = known === "denied" ? "no access" : known === "missing" ? "deleted" : branch?.problem;
    const remark = problem ?? (stat && stat.ephemeralOwner !== "0x0" ? "ephemeral" : undefined);
    return (
      // biome-ignore lint/a11y/useFocusableInteractive: the tree keeps the focus, and names its active row.
      <div
        key={path}
        id={path === selected ? "selected-row" : undefined}
        role="treeitem"
        title={printable(path)}
        aria-level={depth + 1}
        aria-selected={path === selected}
        aria-expanded={canOpen(path) ? Boolean(branch) : undefined}
        style={{ paddingLeft: `${4 + 16 * depth}px` }}
        onMouseDown={(event) => onPress(path, event)}
      >
        <span class="twisty" />
        <Tail text={label} />
        {remark && (
          <span class="tag" title={remark}>
            {remark}
          </span>
        )}
        {stat && stat.dataLength > 0 && <span class="count bytes">{bytes(stat.dataLength)}</span>}
        {stat && stat.numChildren > 0 && <span class="count">{count(stat.numChildren)}</span>}
      </div>
    );
  };

  return (
    <div
      ref={listRef}
      class="rows"
      role="tree"
      tabIndex={0}
      aria-label="Nodes"
      aria-activedescendant="selected-row"
      onScroll={measure}
      onKeyDown={onKey}
    >
      <div role="none" style={{ height: `${rows.length * ROW_HEIGHT}px`, paddingTop: `${first * ROW_HEIGHT}px` }}>
        {shown.map(rowOf)}
      </div>
    </div>
  );
}
