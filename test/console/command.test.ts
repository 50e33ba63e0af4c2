import { expect, test } from "vitest";
import { freePort, HOST } from "../support/ports.ts";
import { Program } from "../support/program.ts";
import { ZABRA_MAIN } from "../support/server-process.ts";
import { tempFolder } from "../support/temp-folder.ts";

const zabra = (...args) => new Program([process.execPath, ZABRA_MAIN, ...args]);

test("a server without a zoo.cfg starts a console for itself", async () => {
  await using server = zabra("server", "-DclientPort=0", `-DdataDir=${tempFolder()}`);
  const [url, token] = await server.waitFor(/http:\S+token=(\S+)(?=\n)/);
  const request = { method: "POST", headers: { authorization: `Bearer ${token}` }, body: "{}" };
  const answer = await fetch(new URL("/api/sessions", url), request);
  expect(await answer.json()).toMatchObject({ refusedWords: [], problems: [] });
  expect(await (await fetch(new URL("/api/limits", url), request)).json()).toEqual([]);
});

test("zabra console waits for servers that are down", async () => {
  await using page = zabra("console", "--port=0", "--connect-timeout=50", `--server=${HOST}:${await freePort()}`);
  await page.waitFor(/will keep trying[\s\S]*The console is at/);
  page.signal("SIGTERM");
  expect(await page.finish()).toBe(0);
});
