/** The page's frame. Every view stays mounted, so that it keeps its state while another is shown. */

import { useLayoutEffect, useRef } from "preact/hooks";
import { printable } from "../../base/printable.ts";
import { ClientsView } from "./clients/clients-view.tsx";
import { EnsembleView } from "./ensemble/ensemble-view.tsx";
import { identityName, loginsOf } from "./logins.ts";
import { Notice } from "./parts.tsx";
import { type Status, StatusContext, usePulse } from "./pulse.ts";
import { addressOf, useRoute } from "./route.ts";
import { TreeView } from "./tree/tree-view.tsx";

/** The views beside the tree. Each is shown at its route. */
const VIEWS = [
  { route: "ensemble", label: "Ensemble", View: EnsembleView },
  { route: "clients", label: "Clients", View: ClientsView },
];

export function App() {
  // What follows a ? is for the view itself. A path may hold one too.
  const route = useRoute().replace(/^(\w+)\?.*/s, "$1");
  const status = usePulse();
  const { pulse, failure } = status;
  const showsTree = VIEWS.every((view) => view.route !== route);
  const selected = useRef("/");
  if (showsTree) selected.current = route;
  const isLocked = failure?.name === "Unauthorized";
  const problem = failure ? "The console does not answer. Is it still running?" : pulse?.problem;
  useLayoutEffect(() => {
    if (pulse) document.title = `${printable(pulse.servers)} · Zabra console`;
  }, [pulse]);
  return (
    <StatusContext.Provider value={status}>
      <header class="top">
        <div class="brand">
          <img src="icon.svg" alt="" />
          Zabra
        </div>
        <nav>
          <a href={addressOf(selected.current)} aria-current={showsTree ? "page" : undefined}>
            Tree
          </a>
          {VIEWS.map((view) => (
            <a key={view.route} href={`#${view.route}`} aria-current={view.route === route ? "page" : undefined}>
              {view.label}
            </a>
          ))}
        </nav>
        <Connection {...status} />
        <button
          type="button"
          class="theme"
          aria-label="Switch between light and dark"
          title="Light or dark"
          onClick={switchTheme}
        />
      </header>
      <p class="banner" role="alert">
        {problem && !isLocked && `${printable(problem).replace(/(?<![.?])$/, ".")} What you see may be out of date.`}
      </p>
      <div class="stage" data-stale={isLocked ? undefined : failure ? "all" : problem && "tree"}>
        {isLocked && (
          <Notice isError title="This page needs its token">
            {failure.message} Each start makes a new one.
          </Notice>
        )}
        <TreeView selected={selected.current} isShown={showsTree && !isLocked} />
        {VIEWS.map((view) => (
          <view.View key={view.route} isShown={view.route === route && !isLocked} />
        ))}
      </div>
    </StatusContext.Provider>
  );
}

function Connection({ pulse, failure }: Status) {
  const server = failure ? undefined : pulse?.connectedTo;
  const trouble = failure?.name === "Unauthorized" ? "Locked" : failure ? "Offline" : "Connecting…";
  const logins = loginsOf(pulse?.identities ?? []).join(", ");
  return (
    <div class="status" role="status">
      {pulse?.readOnly && <span class="tag">read-only</span>}
      {pulse?.identities && (
        <span
          class="tag login"
          title={`The servers know the console as ${pulse.identities.map(identityName).join(", ")}`}
        >
          {logins ? `Logged in as ${logins}` : "Not logged in"}
        </span>
      )}
      <span class="connection">
        <i class={server ? "dot up" : "dot down"} />
        {server ? `Connected to ${server}` : trouble}
      </span>
    </div>
  );
}

function switchTheme(): void {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", dataset.theme);
}
