/** One browser, one server and one console for all the page's tests. SCREENSHOTS=folder keeps pictures of the page. */
import { execSync } from "node:child_process";
import { type Browser, type BrowserContext, chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { type Client, connect } from "../../../src/client/index.ts";
import { Ensemble } from "../../support/ensemble.ts";
import { Program } from "../../support/program.ts";
import { ZABRA_MAIN } from "../../support/server-process.ts";

let browser: Browser;
export let standalone: Ensemble;
/** It is logged in as ann, and the shared console is not logged in. */
export let zk: Client;
export let sharedUrl: string;

export const ANN = { auth: [{ scheme: "digest", credentials: "ann:pw" }] };

async function launch(servers, flags = [], env = {}) {
  const command = [process.execPath, ZABRA_MAIN, "console", "--server", servers, "--port", "0", ...flags];
  const program = new Program(command, env);
  const [url] = await program.waitFor(/http:\S+token=\S+(?=\n)/);
  return { program, url };
}

beforeAll(async () => {
  const executablePath = execSync("command -v chromium", { encoding: "utf8" }).trim();
  [browser, standalone] = await Promise.all([
    chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] }),
    Ensemble.start({ kind: "zabra" }),
  ]);
  zk = await connect(standalone.hosts, ANN);
  const { program, url } = await launch(standalone.hosts);
  sharedUrl = url;
  return () => program[Symbol.asyncDispose]();
});

afterAll(async () => {
  await zk?.close();
  await Promise.all([browser?.close(), standalone?.close()]);
});

/** A console of the test's own. */
export async function startConsole(servers, flags = [], env = {}) {
  const started = await launch(servers, flags, env);
  onTestFinished(() => started.program[Symbol.asyncDispose]());
  return started;
}

/** Any script error, refusal by the content policy or request to another origin fails the test. */
export async function openPage(route, url = sharedUrl, beside: BrowserContext = undefined) {
  const context = beside ?? (await browser.newContext({ viewport: { width: 1200, height: 850 } }));
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(new URL("/", url).href) || faults.push(request.url()));
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  await page.goto(`${url}#${route}`);
  const button = (name) => page.getByRole("button", { name, exact: true }).last();
  return {
    page,
    button,
    press: (name) => button(name).click(),
    see: (text) => page.getByText(text).first().waitFor(),
    lacks: async (text) => expect(await page.getByText(text).count()).toBe(0),
    row: (name) => page.getByRole("treeitem").filter({ has: page.getByText(name, { exact: true }) }),
    field: (name) => page.getByRole("textbox", { name }),
    card: (name) => page.getByRole("region", { name, exact: true }),
    closed: () => page.getByRole("dialog").waitFor({ state: "detached" }),
    shoot: (name) => process.env.SCREENSHOTS && page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` }),
    /** Holds the page's calls of that name back, as a slow network would, until the result is called. */
    async delay(name) {
      let release: () => void;
      const released = new Promise((resolve) => {
        release = resolve;
      });
      await page.route(`**/api/${name}`, (call) => released.then(() => call.continue()));
      return release;
    },
  };
}

export async function createChildren(parent, total, client = zk) {
  await client.ensurePath(parent);
  for (let start = 0; start < total; start += 5000) {
    const path = (index) => `${parent}/n${String(start + index).padStart(6, "0")}`;
    const length = Math.min(5000, total - start);
    await client.multi(Array.from({ length }, (_, index) => ({ op: "create", path: path(index) })));
  }
}

export const textAt = async (path, client = zk) => String((await client.getData(path)).data);
