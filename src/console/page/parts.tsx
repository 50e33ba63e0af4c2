/** What all views are made of. */
import type { ComponentChildren } from "preact";
import { printable } from "../../base/printable.ts";
import { addressOf } from "./route.ts";

interface Titled {
  readonly title: string;
  readonly children?: ComponentChildren;
}

export function Card({ title, aside, children }: Titled & { aside?: ComponentChildren }) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside && <div class="aside">{aside}</div>}
      </header>
      {children}
    </section>
  );
}

/** It stands in for something that is empty or has failed. */
export function Notice({ title, isError, children }: Titled & { isError?: boolean }) {
  return (
    <div class={isError ? "notice error" : "notice"}>
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

/** Where it does not fit, it loses its start, since the end of a name or path tells more. */
export function Tail({ text }: { text: string }) {
  return (
    <span class="tail">
      <bdi dir="ltr">{printable(text)}</bdi>
    </span>
  );
}

export function PathLink({ path, label = path }: { path: string; label?: string }) {
  return (
    <a class="path" href={addressOf(path)} title={printable(path)}>
      <Tail text={label} />
    </a>
  );
}
