import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { ClientPeer } from "../../auth/authority.ts";
import { printable } from "../../base/printable.ts";
import { FOLDER_HEADER, FolderKey } from "../folder-key.ts";
import { NOT_SERVING } from "../monitor.ts";
import { ACTIONS, withoutQuorum } from "./actions.ts";
import { authorise } from "./authorise.ts";
import { type AdminContext, type Clearance, type Command, Download, Refusal } from "./command.ts";
import { jsonPieces } from "./json.ts";
import { PROMETHEUS_TYPE, prometheusText } from "./prometheus.ts";
import { REPORTS } from "./reports.ts";

const COMMANDS = [...REPORTS, ...ACTIONS];
const SLICE_LENGTH = 64 * 1024;
const NO_CLEARANCE: Clearance = { maySee: () => false };
const TEXT = "text/plain; charset=utf-8";

/** HTTP on sockets that were accepted elsewhere: the probes, the metrics and, on the admin port, the commands. */
export class Endpoint {
  private readonly server: Server;
  private readonly peers = new WeakMap<Socket, ClientPeer>();
  private readonly commandUrl: string;
  private readonly folderKey: FolderKey;

  constructor(
    private readonly context: AdminContext,
    private readonly hasCommands: boolean,
  ) {
    const { idleTimeout, commandUrl } = context.monitor.config.admin;
    this.commandUrl = `/${commandUrl}`.replace(/\/+/g, "/").replace(/\/$/, "");
    this.folderKey = new FolderKey(context.monitor.config.dataFolder);
    const limits = { headersTimeout: idleTimeout, requestTimeout: idleTimeout, keepAliveTimeout: idleTimeout };
    this.server = createServer(limits, (request, response) => {
      this.route(request, response).catch((error) => this.fail(response, error));
    });
    this.server.timeout = idleTimeout;
    // Tools such as nc close their half once they have asked. Node has no documented option to answer them later.
    Object.assign(this.server, { httpAllowHalfOpen: true });
    // Node begins to enforce the limits on slow requests at this event.
    this.server.emit("listening");
  }

  accept(socket: Socket, peer: ClientPeer): void {
    this.peers.set(socket, peer);
    this.server.emit("connection", socket);
    socket.resume();
  }

  close(): Promise<void> {
    this.server.close();
    return this.folderKey.withdraw();
  }

  private async route(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { monitor } = this.context;
    const [target, query] = (request.url ?? "").split(/\?(.*)/s);
    const path = target.replace(/\/$/, "");
    response.setHeader("Cache-Control", "no-store").setHeader("X-Content-Type-Options", "nosniff");
    if (!["GET", "HEAD", "POST"].includes(request.method ?? "")) {
      return send(response.setHeader("Allow", "GET, HEAD, POST"), 405, TEXT, "Use GET or POST\n");
    }
    if (path === "/healthz") return send(response, 200, TEXT, "ok\n");
    if (path === "/metrics") {
      await monitor.disk.usage.refresh();
      return send(response, 200, PROMETHEUS_TYPE, prometheusText(monitor));
    }
    if (path === "/readyz") {
      if (monitor.replica.serving) return send(response, 200, TEXT, "ready\n");
      return send(response, 503, TEXT, `${printable(monitor.whyNotServing)}\n`);
    }
    if (this.hasCommands && path === this.commandUrl) return send(response, 200, "text/html", this.index());
    if (this.hasCommands && path.startsWith(`${this.commandUrl}/`)) {
      return this.answer(path.slice(this.commandUrl.length + 1), new URLSearchParams(query), response);
    }
    const paths = ["/healthz", "/readyz", "/metrics", ...(this.hasCommands ? [`${this.commandUrl}/`] : [])];
    send(response, 404, TEXT, `This port serves ${paths.join(", ")}\n`);
  }

  private index(): string {
    const names = COMMANDS.map(({ names }) => names[0]).sort();
    return names.map((name) => `<a href="${encodeURI(this.commandUrl)}/${name}">${name}</a>\n<br/>\n`).join("");
  }

  /** As in ZooKeeper, an unknown command and a server that does not serve are errors under status 200. */
  private async answer(name: string, query: URLSearchParams, response: ServerResponse): Promise<void> {
    const command = COMMANDS.find(({ names }) => names.includes(name));
    if (!command) return sendJson(response, { command: name, error: `Unknown command: ${name}` });
    const result = await this.run(command, query, response).catch(async (error) => {
      if (!(error instanceof Refusal)) throw error;
      response.statusCode = error.status;
      if (command.readsData && (error.status === 401 || error.status === 403)) await this.offerFolderKey(response);
      return { error: error.message };
    });
    if (result instanceof Download) {
      for (const [header, value] of Object.entries(result.headers)) response.setHeader(header, value);
      if (result.body) {
        response.setHeader("Content-Type", "application/octet-stream");
        return pipeline(result.body, response.setHeader("Content-Length", result.headers.snapshot_size));
      }
    }
    const fields = result instanceof Download ? {} : result;
    await sendJson(response, { ...fields, command: command.names[0], error: "error" in fields ? fields.error : null });
  }

  private async run(command: Command, query: URLSearchParams, response: ServerResponse): Promise<object> {
    const { monitor } = this.context;
    const { method, headers, socket } = response.req;
    const peer = this.peers.get(socket) as ClientPeer;
    const hangUp = new AbortController();
    const abort = (): void => hangUp.abort();
    socket.once("end", abort);
    response.once("close", () => {
      socket.off("end", abort);
      abort();
    });
    if (command.postOnly && method !== "POST") throw new Refusal(405, "This command takes POST");
    if (command.needs) await monitor.disk[command.needs].refresh();
    // The root's ACL counts only in a tree that is being served.
    if (!command.always && !monitor.answers) {
      if (command.guarded) throw withoutQuorum(monitor);
      return { reason: monitor.whyNotServing, error: NOT_SERVING };
    }
    let clearance = NO_CLEARANCE;
    if (command.guarded) {
      const listener = { host: socket.localAddress ?? "", port: socket.localPort ?? 0 };
      const readsFolder = command.readsData && this.folderKey.accepts(headers.authorization, listener);
      clearance = readsFolder ? "everything" : await authorise(monitor, peer, headers.authorization);
      // A snapshot of a large tree is long in coming.
      socket.setTimeout(0);
    }
    try {
      return await command.run({ ...this.context, clearance, query, from: peer.address, signal: hangUp.signal });
    } finally {
      socket.setTimeout(this.server.timeout);
    }
  }

  private async offerFolderKey(response: ServerResponse): Promise<void> {
    // Once the server has stopped, the folder may be another's.
    if (response.req.socket.destroyed) return;
    try {
      await this.folderKey.publish();
      response.setHeader(FOLDER_HEADER, encodeURIComponent(this.context.monitor.config.dataFolder));
    } catch (error) {
      this.context.log.debug(`Cannot write the key for local backups: ${(error as Error).message}`);
    }
  }

  private fail(response: ServerResponse, error: Error): void {
    if (response.destroyed || response.req.socket.destroyed) return;
    this.context.log.debug(`An HTTP request failed: ${error.stack}`);
    if (response.headersSent) response.destroy();
    else send(response, 500, "application/json", JSON.stringify({ error: error.message }));
  }
}

function send(response: ServerResponse, status: number, type: string, body: string): void {
  response.statusCode = status;
  response.setHeader("Content-Type", type).end(body);
}

/** A slice each turn, at the pace of the reader. */
function sendJson(response: ServerResponse, value: object): Promise<void> {
  return pipeline(
    async function* () {
      let slice = "";
      for (const piece of jsonPieces(value)) {
        slice += piece;
        if (slice.length < SLICE_LENGTH) continue;
        yield slice;
        slice = "";
        await nextTurn();
      }
      yield `${slice}\n`;
    },
    response.setHeader("Content-Type", "application/json"),
  );
}
