import { execFile } from "node:child_process";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { connect } from "../../src/client/index.ts";
import { type ServerOptions, startServer } from "../../src/server/index.ts";
import { freePort, HOST } from "../support/ports.ts";
import { ZABRA_MAIN } from "../support/server-process.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { until } from "../support/until.ts";
import { askWord } from "../support/words.ts";

type Settings = NonNullable<ServerOptions["settings"]>;

/** A server in this process, with its admin port on. It stops when the test ends. */
export async function adminServer(settings: Settings = {}, id = 1) {
  const adminPort = Number(settings["admin.serverPort"] ?? (await freePort()));
  const logged: string[] = [];
  const note = (line: string) => void logged.push(line);
  const warned: string[] = [];
  const warn = (line: string) => {
    note(line);
    warned.push(line);
  };
  const server = await startServer({
    dataDir: join(tempFolder({ "data/myid": `${id}` }), "data"),
    clientPort: Number(settings.clientPort ?? (await freePort())),
    log: { debug() {}, info: note, warn, error: note },
    settings: {
      forceSync: "no",
      preAllocSize: 64,
      "admin.enableServer": true,
      ...settings,
      "admin.serverPort": adminPort,
    },
  });
  onTestFinished(() => server.stop());
  const url = `http://${HOST}:${adminPort}`;
  const port = Number(server.connectString.split(":")[1]);
  return {
    id,
    server,
    logged,
    warned,
    url,
    port,
    adminPort,
    word: (word: string) => askWord(port, word, 30_000),
    get: (path: string, headers = {}, method = "GET") => fetch(url + path, { headers, method }),
    json: async (command: string) => (await fetch(`${url}/commands/${command}`)).json(),
    async client(options = {}) {
      const zk = await connect(server.connectString, options);
      onTestFinished(() => zk.close());
      return zk;
    },
  };
}

/** Three voters, of which the first `running` are started. */
export async function adminEnsemble(running = 3, settings: Settings = {}) {
  const members: Record<string, string> = {};
  const ports: number[] = [];
  for (const id of [1, 2, 3]) {
    ports[id] = await freePort();
    members[`server.${id}`] = `${HOST}:${await freePort()}:${await freePort()};${HOST}:${ports[id]}`;
  }
  const ids = [1, 2, 3].slice(0, running);
  const servers = await Promise.all(
    ids.map((id) => adminServer({ ...members, ...settings, clientPort: ports[id] }, id)),
  );
  if (running > 1) await until(() => servers.every(({ server }) => server.serving));
  const leader = () => until(() => servers.find(({ server }) => server.role === "leader"));
  return { servers, members, leader };
}

export function zabra(args: string[], env = {}): Promise<{ status: number; output: string }> {
  return new Promise((resolve) => {
    execFile(process.execPath, [ZABRA_MAIN, ...args], { env: { ...process.env, ...env } }, (error, out, err) =>
      resolve({ status: Number(error?.code ?? 0), output: out + err }),
    );
  });
}
