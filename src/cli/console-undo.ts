/** `zabra undo` for the console. It loads a whole tree, so it gets a process of its own, which waits at its question. */
import { type ChildProcess, fork } from "node:child_process";
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import type { Undoer } from "../console/calls.ts";
import { Refusal } from "../console/guards.ts";
import type { Input, UndoPlan } from "../console/messages.ts";
import type { Order } from "./client/undo/child.ts";
import { MAX_ADVANCE } from "./client/undo/steps.ts";
import type { ConnectionFlags } from "./connection-flags.ts";

const PLAN_LIFE_MS = 5 * 60_000;

interface Run {
  readonly id: string;
  readonly child: ChildProcess;
  readonly lines: AsyncIterator<string>;
  hasBegun: boolean;
}

export class UndoProcess implements Undoer {
  /** There is one at a time, since each may take as much memory as a server. */
  private current?: Run;

  constructor(private readonly flags: ConnectionFlags & { readonly log?: string }) {}

  async plan({ path, before, onlyMissing, acls }: Input<"planUndo">, pageLeft: AbortSignal): Promise<UndoPlan> {
    if (this.current?.hasBegun) throw new Refusal(409, "Another undo is under way.");
    this.close();
    const child = fork(new URL("./client/undo/child.js", import.meta.url), {
      execArgv: [],
      serialization: "advanced",
      stdio: ["pipe", "pipe", "pipe", "ipc"],
    });
    const lines = createInterface(child.stdout as Readable)[Symbol.asyncIterator]();
    const run: Run = { id: randomUUID(), child, lines, hasBegun: false };
    this.current = run;
    const giveUp = (): void => this.giveUp(run);
    const timer = setTimeout(giveUp, PLAN_LIFE_MS).unref();
    child.on("error", giveUp).once("close", () => {
      clearTimeout(timer);
      if (this.current === run) this.current = undefined;
    });
    child.stdin?.on("error", () => {});
    createInterface(child.stderr as Readable).on("line", (line) => {
      // The console may be stopped in the middle of an undo.
      if (line.includes("--resume")) console.error(line);
    });
    const to = before === undefined ? undefined : { zxid: BigInt(before) };
    const wishes = { to, onlyMissing, acls, maxAdvance: MAX_ADVANCE, json: true };
    child.send({ path, flags: { ...this.flags, ...wishes } } satisfies Order);
    pageLeft.addEventListener("abort", giveUp);
    const { plan } = await nextAnswer(run).finally(() => pageLeft.removeEventListener("abort", giveUp));
    return { ...plan, id: run.id };
  }

  async run({ id }: Input<"runUndo">): Promise<null> {
    const run = this.current;
    if (run?.id !== id || run.hasBegun) throw new Refusal(409, "That plan is no longer open. Nothing was changed.");
    run.hasBegun = true;
    run.child.stdin?.end("yes\n");
    await nextAnswer(run).finally(() => {
      if (this.current === run) this.current = undefined;
    });
    return null;
  }

  close(): void {
    if (this.current) this.giveUp(this.current);
  }

  /** An undo that has begun runs to its end. */
  private giveUp(run: Run): void {
    if (run.hasBegun) return;
    run.child.kill();
    if (this.current === run) this.current = undefined;
  }
}

async function nextAnswer({ lines }: Run): Promise<{ plan: UndoPlan }> {
  const { value, done } = await lines.next();
  const answer = done ? { problem: "The undo's process ended without an answer." } : JSON.parse(value);
  if (answer.problem) throw new Refusal(409, answer.problem);
  return answer;
}
