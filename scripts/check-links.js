// Every relative link in the Markdown pages leads to a file that exists, and every anchor to one of its headings.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

const below = (folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name));
const pages = [...readdirSync("."), ...["docs", "deploy", "examples"].flatMap(below)].filter(
  (name) => name.endsWith(".md") && !name.includes("node_modules"),
);

const proseOf = (page) => readFileSync(page, "utf8").replace(/^ *```[\s\S]*?^ *```/gm, "");

/** These are GitHub's rules. A heading that is repeated gets a number. */
function anchorsOf(page) {
  const anchors = new Set();
  for (const [, heading] of proseOf(page).matchAll(/^#+ (.*)$/gm)) {
    const slug = heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-");
    let anchor = slug;
    for (let repeat = 1; anchors.has(anchor); repeat++) anchor = `${slug}-${repeat}`;
    anchors.add(anchor);
  }
  return anchors;
}

const anchors = new Map(pages.map((page) => [page, anchorsOf(page)]));
for (const page of pages) {
  const withoutCode = proseOf(page).replace(/`[^`\n]*`/g, "");
  for (const [, link] of withoutCode.matchAll(/\]\(([^)\s]+)\)/g)) {
    if (URL.canParse(link)) continue;
    const [path, anchor] = link.split("#");
    const target = path ? join(dirname(page), path) : page;
    if (existsSync(target) && (anchor === undefined || anchors.get(target)?.has(anchor))) continue;
    console.error(`${page} links to ${link}, which does not exist`);
    process.exitCode = 1;
  }
}
