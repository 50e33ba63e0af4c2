/** How a command asks an admin server for something that needs authorisation. */
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { unescape as unescapePercents } from "node:querystring";
import { FOLDER_HEADER, folderProof, readFolderKey } from "../../admin/folder-key.ts";
import { socketProblem } from "../../client/socket-problem.ts";
import type { Address } from "../../contracts/membership.ts";
import { toByteString } from "../../protocol/paths.ts";
import { securityOptions } from "../security-flags.ts";

export interface AdminFlags {
  readonly admin: string;
  readonly user?: string;
  readonly trustStore?: string;
  readonly keyStore?: string;
}

const SILENCE_MS = 60_000;
const MAX_ANSWER_LENGTH = 4000;

export function commandUrl(admin: string, command: string): URL {
  const url = URL.parse(admin.includes("://") ? admin.trim() : `http://${admin.trim()}`);
  if (!url || !/^https?:$/.test(url.protocol)) throw new Error("--admin takes a URL such as http://zk1:8080/commands");
  if (url.username) throw new Error("Give the user with --user, and the password in ZABRA_ADMIN_PASSWORD");
  url.pathname = `${url.pathname.replace(new RegExp(`(/${command})?/*$`), "") || "/commands"}/${command}`;
  return url;
}

/** Resolves with an answer of status 200. After a refusal it tries the server's data folder, if it can read that. */
export async function requestCommand(method: "GET" | "POST", url: URL, flags: AdminFlags): Promise<IncomingMessage> {
  const { tls } = await securityOptions(flags);
  if (tls && url.protocol !== "https:") throw new Error("--trust-store and --key-store need an https:// URL");
  const options = { ...tls, method, timeout: SILENCE_MS, agent: false };
  const login = authorization(flags);
  let response = await send(url, options, () => login);
  const folder = response.headers[FOLDER_HEADER];
  const key = typeof folder === "string" ? await readFolderKey(unescapePercents(folder)) : undefined;
  if (key) {
    response.destroy();
    response = await send(url, options, (listener) => folderProof(key, listener));
  }
  if (response.statusCode === 200) return response;
  const reason = errorIn(await shortText(response)) ?? response.statusMessage;
  const needsLogin = response.statusCode === 401 || response.statusCode === 403;
  const hint = needsLogin ? " (this needs a --user or --key-store with every permission on /)" : "";
  throw new Error(`${url} answered ${response.statusCode}: ${reason}${hint}`);
}

/** The request waits for its connection, because a proof names the address that was really reached. */
function send(
  url: URL,
  options: https.RequestOptions,
  authorize: (listener: Address) => string,
): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    const request = (url.protocol === "https:" ? https : http).request(url, options, resolve);
    request.on("socket", (socket) =>
      socket.once("connect", () => {
        const listener = { host: socket.remoteAddress ?? "", port: socket.remotePort ?? 0 };
        try {
          request.setHeader("authorization", authorize(listener)).end();
        } catch (error) {
          reject(error);
          request.destroy();
        }
      }),
    );
    request.on("timeout", () => request.destroy(new Error(`it was silent for ${SILENCE_MS / 1000} seconds`)));
    request.on("error", (cause: NodeJS.ErrnoException) => {
      const hint = "--admin names a server's admin port, which admin.enableServer turns on.";
      reject(new Error(`Cannot fetch ${url}: ${socketProblem(cause)}. ${hint}`, { cause }));
    });
  });
}

export async function shortText(response: IncomingMessage): Promise<string> {
  let body = "";
  for await (const chunk of response.setEncoding("utf8")) {
    body += chunk;
    if (body.length > MAX_ANSWER_LENGTH) break;
  }
  return body;
}

export function errorIn(body: string): string | undefined {
  return /"error"\s*:\s*"((?:[^"\\]|\\.)*)"/.exec(body)?.[1];
}

/** `ip` proves nothing by itself. The address and any certificate count under every scheme. */
function authorization({ user }: AdminFlags): string {
  if (user === undefined) return "ip";
  const password = process.env.ZABRA_ADMIN_PASSWORD;
  if (password === undefined) throw new Error("--user needs the password in ZABRA_ADMIN_PASSWORD");
  return toByteString(`digest ${user}:${password}`);
}
