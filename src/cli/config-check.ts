import { accessSync, constants, existsSync } from "node:fs";
import { dirname } from "node:path";
import { printable } from "../base/printable.ts";
import { type CheckedFile, checkAlone, checkTogether, type Finding } from "../config/check.ts";
import { type Config, loadConfig } from "../config/config.ts";
import { differencesOf } from "../config/differences.ts";
import { MissingIdError } from "../config/ensemble.ts";
import { isWildcard, parseServerId } from "../contracts/membership-text.ts";
import { createLog } from "../host/log.ts";
import { openAdminGate, openSecurity } from "../host/security/index.ts";
import { openFolders } from "../tools/open-folders.ts";
import { checkTree } from "../tools/preflight.ts";
import { takeOver } from "../tools/takeover.ts";
import { progress } from "./data/output.ts";

export async function checkConfigs(
  names: readonly string[],
  defines: readonly string[],
  readsData = true,
): Promise<void> {
  const findings: Finding[] = [];
  const notes = new Set<string>();
  const files: CheckedFile[] = [];
  for (const argument of names) {
    const [, id, name = argument] = /^(\d+)=(.+)$/s.exec(argument) ?? [];
    try {
      const file = read(name, defines, id === undefined ? undefined : parseServerId(id), findings);
      files.push(file);
      findings.push(...checkAlone(file));
      const isHere = id === undefined && file.idKnown;
      // Once Zabra has data of its own, the move is over.
      const isMovingIn = !isHere || !existsSync(file.config.dataFolder);
      for (const note of isMovingIn ? differencesOf(file.config) : []) notes.add(note);
      if (isHere && isMovingIn && readsData) findings.push(...(await checkData(file.config)));
      if (isHere) await checkOnThisMachine(file.config, findings);
    } catch (error) {
      findings.push({ level: "error", message: (error as Error).message });
    }
  }
  findings.push(...checkTogether(files));
  for (const message of notes) findings.push({ level: "note", message });

  const [errors, warnings] = printFindings(findings);
  for (const { name, config, idKnown } of files) console.log(printable(`${name}: ${summary(config, idKnown)}`));
  console.log(`Errors: ${errors}. Warnings: ${warnings}.`);
  if (errors > 0) process.exitCode = 1;
}

/** The worst come last, where the eye rests. Returns the numbers of errors and of warnings. */
export function printFindings(findings: readonly Finding[], print = console.log): [number, number] {
  const [notes, warnings, errors] = ["note", "warning", "error"].map((level) =>
    findings.filter((finding) => finding.level === level),
  );
  for (const { level, message } of [...notes, ...warnings, ...errors]) print(printable(`${level}: ${message}`));
  return [errors.length, warnings.length];
}

async function checkData(config: Config): Promise<Finding[]> {
  try {
    const options = { ...config.takeover, standalone: config.standalone, dryRun: true, progress };
    const result = await takeOver(openFolders(config, "read"), options);
    if (result.outcome !== "taken") return [];
    const { warnings, tree } = result.history;
    return [...warnings.map((message): Finding => ({ level: "warning", message })), ...checkTree(tree, config)];
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EACCES") throw error;
    return [{ level: "warning", message: `This user cannot read ${config.dataDir}, so its data is unchecked` }];
  }
}

function read(
  name: string,
  defines: readonly string[],
  serverId: number | undefined,
  findings: Finding[],
): CheckedFile {
  const load = (id?: number) => loadConfig({ file: name, defines, env: process.env, serverId: id });
  try {
    return { name, config: load(serverId), idKnown: true };
  } catch (error) {
    // Where the data folder exists, this is the server, and the lack of myid is a mistake.
    if (!(error instanceof MissingIdError) || existsSync(error.dataDir)) throw error;
    const message = `${name}: ${error.dataDir} is not here, so myid is unchecked. Give the server's id as N=${name}.`;
    findings.push({ level: "warning", message });
    const { members } = error.membership;
    const wildcards = members.filter(({ addresses }) => addresses.some(({ host }) => isWildcard(host)));
    let lastError: unknown;
    for (const { id } of wildcards.length > 0 ? wildcards : members) {
      try {
        return { name, config: load(id), idKnown: false };
      } catch (notThisOne) {
        lastError = notThisOne;
      }
    }
    throw lastError;
  }
}

/** Opens key stores and JAAS files as a start would, but no port and no data. */
export async function checkOnThisMachine(config: Config, findings: Finding[]): Promise<void> {
  for (const dir of new Set([config.dataDir, config.dataLogDir])) {
    let nearest = dir;
    while (!existsSync(nearest)) nearest = dirname(nearest);
    try {
      accessSync(nearest, constants.W_OK);
    } catch {
      findings.push({ level: "warning", message: `This user cannot write to ${nearest}; the server's user must` });
    }
  }
  const quiet = createLog({ level: "error", format: "text", write: () => {} });
  const note = (level: Finding["level"]) => (message: string) => void findings.push({ level, message });
  const log = { ...quiet, warn: note("warning"), error: note("error") };
  await (await openSecurity(config, log, {})).close();
  (await openAdminGate(config, log))?.close();
}

function summary({ standalone, replica, dataDir }: Config, idKnown: boolean): string {
  const { membership, serverId } = replica;
  const who = idKnown ? `server ${serverId}` : "one server";
  return `${standalone ? "standalone" : `${who} of ${membership.members.length}`}, with data in ${dataDir}`;
}
