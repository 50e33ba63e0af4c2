/** `npm run test:model` checks the models with Spin. docs/protocol.md describes them. */
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";

interface Run {
  readonly title: string;
  /** It is zab.pml unless another is named. */
  readonly model?: string;
  readonly defines: string;
  /** The search must break an assertion. Otherwise it must visit every state, and break none. */
  readonly mustFail?: boolean;
}

const TWO_EPOCHS = "EPOCHS=2 WRITES=1 WIPES=1 SLOW_DISKS";
const FOUR_EPOCHS = "EPOCHS=4 WRITES=1 WIPES=0";
const FOUNDING = "EPOCHS=2 WRITES=1 WIPES=1 FOUNDING";
const SESSION = "EPOCHS=3 CONNECTIONS=2";

/** Each bug is planted at bounds at which the model holds without it. */
const planted = (bug: string, bounds: string): Run => ({ title: bug, defines: `${bounds} ${bug}`, mustFail: true });

const USUAL: readonly Run[] = [
  { title: "Two epochs, with slow disks", defines: TWO_EPOCHS },
  { title: "Three epochs", defines: "EPOCHS=3 WRITES=1 WIPES=1" },
  { title: "Founding", defines: FOUNDING },
  planted("BUG_LONGER_LOG_VOTES", TWO_EPOCHS),
  planted("BUG_ACK_BEFORE_FSYNC", TWO_EPOCHS),
  planted("BUG_EPOCH_PROMISED_TWICE", TWO_EPOCHS),
  planted("BUG_EMPTY_SERVER_VOTES", TWO_EPOCHS),
  planted("BUG_NO_ROUND_FOR_EMPTY_SERVER", TWO_EPOCHS),
  planted("BUG_INTACT_BEFORE_CATCHING_UP", TWO_EPOCHS),
  // This one is no bug in the code. It shows that the assumption about lost disks is needed.
  planted("ANY_SERVER_MAY_BE_WIPED", FOUNDING),
  ...[
    { title: "A session through three epochs", defines: SESSION },
    planted("BUG_SURVIVORS_SENT_AGAIN", SESSION),
    planted("BUG_LOST_WRITES_NOT_SENT", SESSION),
    planted("BUG_NOTICES_NOT_COUNTED", SESSION),
    planted("BUG_CLAIM_WITHOUT_QUORUM", SESSION),
    planted("BUG_NOTICE_MISSES_JOINING", SESSION),
    planted("BUG_HOLDS_UNREPORTED_SESSIONS", SESSION),
  ].map((run) => ({ ...run, model: "sessions.pml" })),
];

const LONG: readonly Run[] = [
  { title: "Four epochs", defines: FOUR_EPOCHS },
  { title: "Three epochs, two writes and two lost disks", defines: "EPOCHS=3 WRITES=2 WIPES=2" },
  { title: "Founding, with three epochs", defines: "EPOCHS=3 WRITES=1 WIPES=1 FOUNDING" },
  planted("BUG_COMMIT_BEFORE_NEWLEADER", FOUR_EPOCHS),
];

const MEMORY_MIB = 2048;
const SECONDS_PER_STEP = 300;

function search(folder: string, { model = "zab.pml", defines, mustFail }: Run): string {
  copyFileSync(new URL(model, import.meta.url), join(folder, model));
  const run = (...command: string[]): string =>
    execFileSync("timeout", [`${SECONDS_PER_STEP}`, ...command], { cwd: folder, encoding: "utf8" });
  run("spin", "-a", ...defines.split(" ").map((define) => `-D${define}`), model);
  // A bug is found early in the search, so optimising would cost more time than it saves.
  const level = mustFail ? "-O0" : "-O1";
  run("gcc", level, "-w", "-DSAFETY", "-DNOREDUCE", `-DMEMLIM=${MEMORY_MIB}`, "-o", "pan", "pan.c");
  // With -E a state may have no next step, as happens when the epochs are used up.
  return run("./pan", "-E", "-n");
}

function isAsExpected(output: string, { mustFail }: Run): boolean {
  if (mustFail) return /assertion violated/.test(output);
  return /errors: 0\b/.test(output) && !/Search not completed|depth too small/.test(output);
}

const { values } = parseArgs({ options: { long: { type: "boolean" } } });
const folder = mkdtempSync(join(tmpdir(), "zabra-model-"));
try {
  for (const run of values.long ? LONG : USUAL) {
    const output = search(folder, run);
    const states = /(\S+) states, stored/.exec(output)?.[1];
    if (isAsExpected(output, run)) {
      console.log(`${run.title}: ${run.mustFail ? "is caught after" : "holds in all"} ${states} states`);
    } else {
      console.error(`${run.title} (${run.defines}): FAILED\n${output}`);
      process.exitCode = 1;
    }
  }
} finally {
  rmSync(folder, { recursive: true });
}
