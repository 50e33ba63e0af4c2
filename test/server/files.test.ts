import fs from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterEach, describe, expect, test, vi } from "vitest";
import { loadConfig } from "../../src/config/config.ts";
import { parseMembership } from "../../src/contracts/membership-text.ts";
import { NodeFolder } from "../../src/host/disk.ts";
import { recordMembership } from "../../src/host/dynamic-file.ts";
import { lockFolders } from "../../src/host/folder-lock.ts";
import { createLog } from "../../src/host/log.ts";
import { VERSION } from "../../src/protocol/version.ts";
import { tempFolder } from "../support/temp-folder.ts";

afterEach(() => vi.restoreAllMocks());

const call = (target, method: string, ...args) => promisify(target[method]).call(target, ...args);

describe("a folder", () => {
  test("finishes a short write, and keeps its files private", async () => {
    const folder = new NodeFolder(tempFolder());
    const file = await call(folder, "create", "a");
    vi.spyOn(fs, "writev").mockImplementationOnce((fd, [first], position, done) =>
      fs.write(fd, first, 0, 2, position, done),
    );
    await call(file, "write", [Buffer.from("abc"), Buffer.from("def")], 1);
    const into = Buffer.alloc(10);
    expect(into.toString("latin1", 0, await call(file, "readAsync", into, 0))).toBe("\0abcdef");
    expect(fs.statSync(join(folder.path, "a")).mode & 0o777).toBe(0o600);
    await folder.close();
    expect(() => file.size()).toThrow("after it was closed");
  });

  test("leaves a replaced file whole for those who have it open", async () => {
    const folder = new NodeFolder(tempFolder({ a: "old" }));
    const old = folder.open("a");
    expect([(await call(folder, "create", "a")).size(), old.size()]).toEqual([0, 3]);
    await folder.close();
  });

  test("keeps a file open until its sync is done, and names it when the sync fails", async () => {
    const folder = new NodeFolder(tempFolder());
    const file = await call(folder, "create", "a");
    vi.spyOn(fs, "fdatasync").mockImplementation((fd, done) => {
      setTimeout(() => done(new Error(`EIO at size ${fs.fstatSync(fd).size}`)), 10);
    });
    const done = vi.fn();
    file.sync(done);
    await folder.close();
    expect(done.mock.calls[0][0].message).toBe(`EIO at size 0 '${folder.path}/a'`);
  });

  test.each([true, false])("syncs as forceSync says: %s", async (forceSync) => {
    const folder = new NodeFolder(tempFolder(), { forceSync });
    const synced = vi.spyOn(fs, "fdatasync");
    const file = await call(folder, "create", "a");
    await call(file, "sync");
    expect(synced).toHaveBeenCalledTimes(Number(forceSync));
    await folder.close();
  });

  test.each([
    ["linux", true, { dsync: true, fdatasyncs: 0 }],
    ["darwin", true, { dsync: false, fdatasyncs: 1 }],
    ["win32", true, { dsync: false, fdatasyncs: 1 }],
    ["linux", false, { dsync: false, fdatasyncs: 0 }],
    ["darwin", false, { dsync: false, fdatasyncs: 0 }],
  ])("on %s with forceSync %s, a durable write is one call, with %o", async (platform, forceSync, expected) => {
    const path = tempFolder({ a: "" });
    vi.spyOn(process, "platform", "get").mockReturnValue(platform);
    const [opened, written, synced] = ["open", "writev", "fdatasync"].map((name) => vi.spyOn(fs, name));
    const folder = new NodeFolder(path, { forceSync });
    const chunks = Array.from({ length: 3000 }, () => Buffer.from("x"));
    await call(await call(folder, "openDurable", "a"), "write", chunks, 0);
    const dsync = (opened.mock.calls[0][1] & fs.constants.O_DSYNC) !== 0;
    expect({ dsync, fdatasyncs: synced.mock.calls.length }).toEqual(expected);
    expect(written.mock.calls.map(([, sent]) => sent.length)).toEqual([1]);
    await folder.close();
  });
});

describe("the folder lock", () => {
  test.each(["short", "long/".repeat(40)])("admits one holder at a time, under any name: %#", async (name) => {
    const root = tempFolder({ [`${name}/myid`]: "1" });
    const folder = join(root, name);
    fs.symlinkSync(folder, join(root, "link"));
    const unlock = await lockFolders([folder, join(root, "link")]);
    await expect(lockFolders([root, join(root, "link")])).rejects.toThrow(`is in use by process ${process.pid}`);
    unlock();
    (await lockFolders([root, folder]))();
    expect(fs.readdirSync(folder)).toEqual(["myid"]);
  });

  test.each([2, 3, 8])("admits exactly one of %i who start at once", async (count) => {
    const folders = [tempFolder(), tempFolder()];
    for (let round = 0; round < 10; round++) {
      const contenders = Array.from({ length: count }, (_, at) => lockFolders(at % 2 ? folders : folders.toReversed()));
      const winners = (await Promise.allSettled(contenders)).filter(({ status }) => status === "fulfilled");
      for (const { value: unlock } of winners) unlock();
      expect(winners).toHaveLength(1);
    }
    expect(folders.flatMap((folder) => fs.readdirSync(folder))).toEqual([]);
  });
});

test("a new membership goes to a dynamic file, and the rest of zoo.cfg stays as it was", async () => {
  const kept = "# Ours, année 2020.\r\ndataDir=$DIR\r\nclientPortListenBacklog=9\r\n";
  const moved = "clientPort=3\r\nSERVER.1 = a:1:2\r\npeerType=participant\r\nserver.2=b:1:\\\r\n  2";
  const folder = tempFolder({ "zoo.cfg": `\ufeff${moved}\r\n${kept}`, myid: "1" });
  const file = join(folder, "zoo.cfg");
  const original = fs.readFileSync(file);
  fs.chmodSync(file, 0o600);
  for (const version of ["1a", "2b"]) {
    const membership = parseMembership(`server.1=a:1:2;4\nserver.3=[::1]:1:2\nversion=${version}`);
    await recordMembership(file, membership, 1);
    expect(loadConfig({ file })).toMatchObject({ replica: { membership }, client: { port: 4 }, warnings: [] });
    const pointer = `dynamicConfigFile=${file}.dynamic.${version}\r\n`;
    expect(fs.readFileSync(file, "utf8")).toBe(kept.replace("$DIR", folder) + pointer);
  }
  expect(fs.readFileSync(`${file}.bak`)).toEqual(original);
  expect([file, `${file}.bak`].map((path) => fs.statSync(path).mode & 0o777)).toEqual([0o600, 0o600]);
});

test("a log line stays one line of plain text", () => {
  const message = "a\nb\u001b[2J\u009b\u202e";
  const lines: string[] = [];
  for (const format of ["text", "json"]) {
    const log = createLog({ level: "info", format, write: (line) => lines.push(line) });
    log.debug(message);
    log.warn(message);
  }
  expect(lines).toHaveLength(2);
  expect(lines[0]).toMatch(/Z WARN {2}a\\u000ab\\u001b\[2J\\u009b\\u202e$/);
  expect(lines[1]).toMatch(/^[ -~]+$/);
  expect(JSON.parse(lines[1])).toMatchObject({ level: "warn", message });
});

test("a JSON line has the fields of its event, and a text line has only the sentence", () => {
  const lines: string[] = [];
  for (const format of ["text", "json"]) {
    const log = createLog({ level: "info", format, write: (line) => lines.push(line) });
    log.info("Gone", { event: "session_expired", session: -2n, timeout: 4000 });
  }
  expect(lines[0]).toMatch(/Z INFO {2}Gone$/);
  const fields = { event: "session_expired", session: "0xfffffffffffffffe", timeout: 4000 };
  expect(JSON.parse(lines[1])).toEqual({ time: expect.any(String), level: "info", message: "Gone", ...fields });
});

test("the version is the package's", () => {
  expect(VERSION).toBe(JSON.parse(fs.readFileSync("package.json", "utf8")).version);
});
