/** The syntax of JAAS files. A file that Java reads means the same here. */

export interface Entry {
  readonly module: string;
  readonly line: number;
  readonly options: Map<string, { readonly value: string; readonly line: number }>;
}

export interface JaasText {
  readonly sections: Map<string, Entry[]>;
  /** What Java takes, though the writer may have meant something else. */
  readonly doubts: { readonly line: number; readonly message: string }[];
}

export class JaasSyntaxError extends Error {
  constructor(
    readonly line: number,
    cause: string,
  ) {
    super(cause);
  }
}

interface Token {
  readonly kind: "word" | "string" | "mark" | "end";
  readonly text: string;
  readonly line: number;
}

/** Java would take no-break spaces and curly quotes for letters. They only ever come from pasting. */
const LETTER = String.raw`(?![\s“”‘’])[A-Za-z$_*\xa0-\uffff]`;
/** As Java's `StreamTokenizer` splits it: any `/` starts a comment, and the end of a line closes a quote. */
const JAVA_TOKEN = new RegExp(
  String.raw`[\0- \s]+|/\*.*?(?:\*/|$)|/[^\r\n]*|(?<mark>[{};=])|"(?<string>(?:[^"\\\r\n]|\\.)*)"?|(?<word>${LETTER}(?:${LETTER}|[\d.-])*)`,
  "sy",
);
/** It also takes single quotes, and values such as `123` or `/etc/zk.keytab` without quotes. */
const LENIENT_TOKEN =
  /\s+|\/\/[^\r\n]*|\/\*.*?\*\/|(?<mark>[{};=])|(?<quote>["'])(?<string>(?:(?!\k<quote>)[^\\\r\n]|\\.)*)\k<quote>|(?<word>(?!\/\*|#)[^\s{};="'“”‘’]+)/sy;
const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };
const FLAG = /^(required|requisite|sufficient|optional)$/i;

/** Only a file that Java would refuse is read leniently. */
export function parseJaas(text: string): JaasText {
  try {
    return new Parser(text, JAVA_TOKEN);
  } catch {
    return new Parser(text, LENIENT_TOKEN);
  }
}

function resolveEscapes(text: string): string {
  return text.replace(/\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))/gs, (_, octal, other) =>
    octal ? String.fromCharCode(Number.parseInt(octal, 8)) : (ESCAPES[other] ?? other),
  );
}

function whyUnreadable(character: string): string {
  if (character === "/") return "a /* comment is never closed";
  if (character === "#") return "a comment starts with //, not with #";
  return `"'`.includes(character) ? "a quote is not closed on its line" : 'a curly quote stands where " belongs';
}

class Parser implements JaasText {
  readonly sections: JaasText["sections"] = new Map();
  readonly doubts: JaasText["doubts"] = [];
  private readonly tokens: Token[] = [];
  private position = 0;

  constructor(text: string, token: RegExp) {
    this.split(text, token);
    while (this.next.kind !== "end") this.readSection();
  }

  private split(text: string, token: RegExp): void {
    let line = 1;
    for (let offset = 0; offset < text.length; offset = token.lastIndex) {
      token.lastIndex = offset;
      const match = token.exec(text);
      if (!match) throw new JaasSyntaxError(line, whyUnreadable(text[offset]));
      const { mark, string, word } = match.groups ?? {};
      // A comment may be in any encoding.
      if ((string ?? word)?.includes("\ufffd"))
        throw new JaasSyntaxError(line, "it is not UTF-8 text. Save it as UTF-8");
      if (string !== undefined) this.tokens.push({ kind: "string", text: resolveEscapes(string), line });
      else if (mark || word) this.tokens.push({ kind: mark ? "mark" : "word", text: match[0], line });

      if (string?.length === match[0].length - 1) {
        this.doubts.push({ line, message: "a quote is not closed, so the value runs to the end of the line" });
      } else if (word && text[token.lastIndex] === "/") {
        this.doubts.push({
          line,
          message: "a / ends a word and starts a comment. If it is part of a value, use quotes",
        });
      }
      line += match[0].match(/\r\n?|\n/g)?.length ?? 0;
    }
    this.tokens.push({ kind: "end", text: "", line });
  }

  private readSection(): void {
    const { text: name, line } = this.take("the name of a section");
    if (this.sections.has(name)) throw new JaasSyntaxError(line, `there is a second section named ${name}`);
    this.expect("{", "{ after the name of a section");
    const entries: Entry[] = [];
    while (!this.skip("}")) entries.push(this.readEntry());
    this.expect(";", "; after the } that ends a section");
    this.sections.set(name, entries);
  }

  private readEntry(): Entry {
    const { text: module, line } = this.take("a login module, or the } that ends the section");
    const flag = "required after a login module (does a ; stand before the last option?)";
    if (!FLAG.test(this.take(flag).text)) throw new JaasSyntaxError(line, `expected ${flag}`);
    const options: Entry["options"] = new Map();
    while (!this.skip(";")) {
      const key = this.take("an option, or ; after the last one");
      this.expect("=", "= after the name of an option (a value with spaces needs quotes)");
      options.set(key.text, { value: this.take("a value after =").text, line: key.line });
    }
    return { module, line, options };
  }

  private get next(): Token {
    return this.tokens[this.position];
  }

  private take(what: string): Token {
    if (this.next.kind === "mark" || this.next.kind === "end")
      throw new JaasSyntaxError(this.next.line, `expected ${what}`);
    return this.tokens[this.position++];
  }

  private skip(mark: string): boolean {
    const isThere = this.next.kind === "mark" && this.next.text === mark;
    if (isThere) this.position++;
    return isThere;
  }

  private expect(mark: string, what: string): void {
    if (!this.skip(mark)) throw new JaasSyntaxError(this.tokens[this.position - 1].line, `expected ${what}`);
  }
}
