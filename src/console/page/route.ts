/** The address after the # says what is shown: a node's path, or the name of another view. */
import { useLayoutEffect, useState } from "preact/hooks";

export const addressOf = (path: string): string => `#${encodeURIComponent(path).replaceAll("%2F", "/")}`;

/** People type a path with a slash at its end, as they would a folder's. */
export const trimPath = (path: string): string => path.replace(/(?<=[^/])\/$/, "");

/** A run of steps, such as by arrow keys, makes one entry in the browser's history. */
export function go(path: string, how: "visit" | "step" | "replace" = "visit"): void {
  const replaces = how === "replace" || path === currentRoute() || (how === "step" && history.state === "step");
  history[replaces ? "replaceState" : "pushState"](how, "", addressOf(path));
  dispatchEvent(new Event("popstate"));
}

export function useRoute(): string {
  const [route, setRoute] = useState(currentRoute);
  useLayoutEffect(() => {
    const follow = () => setRoute(currentRoute());
    addEventListener("popstate", follow);
    return () => removeEventListener("popstate", follow);
  }, []);
  return route;
}

function currentRoute(): string {
  const typed = location.hash.slice(1) || "/";
  try {
    return trimPath(decodeURIComponent(typed));
  } catch {
    // A % that starts no escape stands for itself.
    return trimPath(typed);
  }
}
