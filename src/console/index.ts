/** The console's HTTP server: the page's files, and the calls that the page makes. */
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { ZooKeeperError } from "../client/index.ts";
import { formatAddress, isWildcard } from "../contracts/membership-text.ts";
import { Calls, type Target } from "./calls.ts";
import { Guards, Refusal } from "./guards.ts";
import type { Failure } from "./messages.ts";

export interface ConsoleOptions extends Target {
  readonly host?: string;
  /** Without it the usual port is tried, and then a free one. */
  readonly port?: number;
  readonly allowedHosts?: readonly string[];
}

export interface RunningConsole {
  /** With the token. */
  readonly url: string;
  readonly isLocal: boolean;
  close(): Promise<void>;
}

const USUAL_PORT = 2180;
const MAX_BODY_BYTES = 16 * 2 ** 20;
/** By way of the package's root, so that it holds for the sources too. */
const PAGE_FOLDER = new URL("../../dist/console/page/", import.meta.url);
const FILES = new Map([
  ["/", { name: "index.html", type: "text/html" }],
  ["/main.js", { name: "main.js", type: "text/javascript" }],
  ["/style.css", { name: "style.css", type: "text/css" }],
  ["/icon.svg", { name: "icon.svg", type: "image/svg+xml" }],
]);
const HEADERS = {
  // Trusted Types make the browser refuse to parse any string as markup.
  "Content-Security-Policy":
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "Cross-Origin-Resource-Policy": "same-origin",
  "Referrer-Policy": "same-origin",
  "X-Content-Type-Options": "nosniff",
  "Cache-Control": "no-store",
};

/** It has a session, and asks the servers anything, only while a page is open. */
export async function startConsole(options: ConsoleOptions): Promise<RunningConsole> {
  const host = options.host || "127.0.0.1";
  const guards = new Guards([...(isWildcard(host) ? [] : [host]), ...(options.allowedHosts ?? [])]);
  const calls = new Calls(options);
  const server = createServer((request, response) => void respond(request, response, guards, calls));
  const listen = (port: number) => once(server.listen(port, host), "listening");
  await listen(options.port ?? USUAL_PORT).catch((error: Error) => {
    if (options.port === undefined) return listen(0);
    throw new Error(`The console cannot listen (${error.message}). Give another --port or --host.`);
  });
  // A connection that could not be accepted must not stop a server in the same process.
  server.on("error", () => {});
  const { address, port } = server.address() as AddressInfo;
  return {
    url: `http://${formatAddress({ host: isWildcard(host) ? "127.0.0.1" : host, port })}/?token=${guards.token}`,
    isLocal: address === "::1" || address.startsWith("127."),
    async close() {
      server.close().closeAllConnections();
      await calls.close();
    },
  };
}

async function respond(
  request: IncomingMessage,
  response: ServerResponse,
  guards: Guards,
  calls: Calls,
): Promise<void> {
  const send = (status: number, type: string, body: string | Buffer) =>
    response.writeHead(status, { ...HEADERS, "Content-Type": `${type}; charset=utf-8` }).end(body);
  const left = new AbortController();
  response.once("close", () => left.abort());
  try {
    guards.checkSource(request);
    const [path] = (request.url ?? "").split("?");
    const file = FILES.get(path);
    // The files hold no data, and the page explains a missing token.
    if (file) return void send(200, file.type, await readFile(new URL(file.name, PAGE_FOLDER)));
    guards.checkToken(request);
    if (request.method !== "POST" || !path.startsWith("/api/")) throw new Refusal(404, "There is no such page.");
    const result = await calls.answer(path.slice("/api/".length), await readInput(request), left.signal);
    send(200, "application/json", JSON.stringify(result));
  } catch (error) {
    const { name, message } = error as Error;
    const isInDoubt = error instanceof ZooKeeperError && error.outcome === "unknown";
    const status = error instanceof Refusal ? error.status : error instanceof ZooKeeperError ? 409 : 500;
    send(status, "application/json", JSON.stringify({ name, message, isInDoubt } satisfies Failure));
  }
}

async function readInput(request: IncomingMessage): Promise<Record<string, unknown>> {
  if (!(Number(request.headers["content-length"]) <= MAX_BODY_BYTES)) {
    throw new Refusal(413, `A request must state its length, of at most ${MAX_BODY_BYTES} bytes.`);
  }
  const input = await json(request).catch(() => undefined);
  if (typeof input !== "object" || input === null) throw new Refusal(400, "A request must be a JSON object.");
  return input as Record<string, unknown>;
}
