/**
 * Node has no `flock`, so a folder's user listens on a Unix socket inside it. The kernel stops answering there when the
 * process ends, however it ends, and containers that share the volume share the socket too.
 */
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const PREFIX = "zabra.lock.";
const PATIENCE_MS = 2000;
const POLL_MS = 5;

type Release = () => void;
type Standing = "gone" | "contending" | "holding";

class FolderInUseError extends Error {
  override name = "FolderInUseError";

  constructor(folder: string, holder = "another process") {
    super(`${folder} is in use by ${holder}. Each server needs a dataDir and a dataLogDir of its own.`);
  }
}

/** The folders must exist, and may be the same. */
export async function lockFolders(folders: readonly string[], warn?: (message: string) => void): Promise<Release> {
  const releases: Release[] = [];
  const releaseAll = () => {
    for (const release of releases.splice(0)) release();
  };
  try {
    // All take the folders in the same order, so two cannot get one each and then both give up.
    for (const folder of new Set(folders.map((path) => fs.realpathSync(path)).sort())) {
      releases.push(await (process.platform === "win32" ? lockByName(folder) : lockBySocketFile(folder, warn)));
    }
  } catch (error) {
    releaseAll();
    throw error;
  }
  return releaseAll;
}

/** The process that has locked a folder, if one has. Asking needs no right to write. */
export async function holderOf(folder: string): Promise<string | undefined> {
  if (!fs.existsSync(folder)) return undefined;
  const alias = shortAlias(folder);
  try {
    for (const name of fs.readdirSync(folder).filter((file) => file.startsWith(PREFIX))) {
      if ((await ask(join(alias.path, name))) !== "gone") return name.split(".")[2];
    }
    return undefined;
  } finally {
    alias.release();
  }
}

/**
 * Each contender shows itself first and looks for others second, so two can never both miss each other. Of two that are
 * still looking, the one whose name sorts later gives up, and the other waits until it has. So exactly one wins.
 */
async function lockBySocketFile(folder: string, warn?: (message: string) => void): Promise<Release> {
  const own = `${PREFIX}${process.pid}.${randomBytes(4).toString("hex")}`;
  const alias = shortAlias(folder);
  let isContending = true;
  let stopListening: Release;
  try {
    stopListening = await listen(join(alias.path, own), () => isContending);
  } catch (cause) {
    alias.release();
    const { code = "" } = cause as NodeJS.ErrnoException;
    if (process.platform !== "linux" || !["ENOTSUP", "EPERM", "EINVAL", "ENOSYS"].includes(code)) {
      throw new Error(`Cannot lock ${folder}: ${(cause as Error).message}`, { cause });
    }
    warn?.(`${folder} cannot hold a socket (${code}), so its lock does not keep out servers in other containers`);
    return lockByName(folder);
  }
  const release = () => {
    stopListening();
    alias.release();
  };
  try {
    for (const name of fs.readdirSync(folder).filter((file) => file.startsWith(PREFIX) && file !== own)) {
      let rival = await ask(join(alias.path, name));
      while (rival === "contending" && own < name) rival = await sleep(POLL_MS).then(() => ask(join(alias.path, name)));
      if (rival !== "gone") throw new FolderInUseError(folder, `process ${name.split(".")[2]}`);
      fs.rmSync(join(folder, name), { force: true });
    }
  } catch (error) {
    release();
    throw error;
  }
  isContending = false;
  if (fs.existsSync(join(folder, own))) return release;
  // A contender took this socket for a stale one, between its creation and its first answer.
  release();
  return lockBySocketFile(folder, warn);
}

/** A named pipe on Windows, an abstract socket on Linux. */
async function lockByName(folder: string): Promise<Release> {
  const name = `zabra-${createHash("sha256").update(folder).digest("hex")}`;
  return listen(process.platform === "win32" ? `\\\\.\\pipe\\${name}` : `\0${name}`).catch((error) => {
    throw error.code === "EADDRINUSE" ? new FolderInUseError(folder) : error;
  });
}

/** A socket's path has room for about 100 bytes. */
function shortAlias(folder: string): { path: string; release: Release } {
  if (Buffer.byteLength(folder) <= 70) return { path: folder, release: () => {} };
  if (process.platform === "linux") {
    const descriptor = fs.openSync(folder, "r");
    return { path: `/proc/self/fd/${descriptor}`, release: () => fs.closeSync(descriptor) };
  }
  const link = join(tmpdir(), `zabra-${randomBytes(4).toString("hex")}`);
  fs.symlinkSync(folder, link);
  return { path: link, release: () => fs.rmSync(link, { force: true }) };
}

async function listen(path: string, isContending = () => false): Promise<Release> {
  const server = createServer((socket) => {
    if (isContending()) socket.on("error", () => {}).end("?", () => socket.destroy());
    else socket.destroy();
  }).unref();
  // The folder's next user may be another account, and needs this right to find the socket dead.
  await once(server.listen({ path, exclusive: true, writableAll: path.startsWith("/") }), "listening");
  server.on("error", () => {});
  // Closing removes the file.
  return () => void server.close();
}

/** A socket that hangs up without a word belongs to a holder, and so does one that is too slow to say otherwise. */
function ask(path: string, mayRetry = true): Promise<Standing> {
  return new Promise((resolve) => {
    const socket = connect(path).setTimeout(PATIENCE_MS);
    const finish = (standing: Standing | Promise<Standing>) => {
      socket.destroy();
      resolve(standing);
    };
    socket.on("data", () => finish("contending"));
    for (const event of ["end", "timeout"]) socket.on(event, () => finish("holding"));
    socket.on("error", ({ code = "" }: NodeJS.ErrnoException) => {
      // A process that stops listening resets those whom it has not answered yet.
      if (code === "ECONNRESET" && mayRetry) finish(ask(path, false));
      else finish(["ECONNREFUSED", "ENOENT", "ENOTSOCK"].includes(code) ? "gone" : "holding");
    });
  });
}
