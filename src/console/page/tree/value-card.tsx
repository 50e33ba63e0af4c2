import { useMemo, useState } from "preact/hooks";
import { plural } from "../format.ts";
import { Card, Notice } from "../parts.tsx";
import { fromBase64, hexDump, indentJson, isJson, toText, visible } from "../values.ts";

const FORMATS = ["Text", "JSON", "Hex"] as const;
const FIRST_SHOWN = 100_000;

type Format = (typeof FORMATS)[number];

export function ValueCard({ base64 }: { base64: string }) {
  const [chosen, setChosen] = useState<Format>();
  const [showsAll, setShowsAll] = useState(false);
  const { size, format, shown } = useMemo(() => present(fromBase64(base64), chosen), [base64, chosen]);
  if (size === 0) {
    return (
      <Card title="Value">
        <Notice title="No value">This node holds no bytes.</Notice>
      </Card>
    );
  }
  const isCut = !showsAll && shown !== undefined && shown.length > FIRST_SHOWN;
  const aside = (
    <>
      {plural(size, "byte")}
      <div class="segments">
        {FORMATS.map((name) => (
          <button key={name} type="button" aria-pressed={name === format} onClick={() => setChosen(name)}>
            {name}
          </button>
        ))}
      </div>
    </>
  );
  return (
    <Card title="Value" aside={aside}>
      {shown === undefined ? (
        <Notice title={`This is not ${format === "JSON" ? "JSON" : "UTF-8 text"}`}>Choose another view.</Notice>
      ) : (
        <pre class={format.toLowerCase()}>{isCut ? shown.slice(0, FIRST_SHOWN) : shown}</pre>
      )}
      {isCut && (
        <footer>
          <button type="button" onClick={() => setShowsAll(true)}>
            Show the rest
          </button>
        </footer>
      )}
    </Card>
  );
}

/** `shown` is missing where the bytes are not of the chosen format. */
function present(bytes: Uint8Array, chosen: Format | undefined): { size: number; format: Format; shown?: string } {
  const [size, text] = [bytes.length, toText(bytes)];
  const json = text !== undefined && isJson(text);
  const format = chosen ?? (text === undefined ? "Hex" : json && /^\s*[[{]/.test(text) ? "JSON" : "Text");
  if (format === "Hex") return { size, format, shown: hexDump(bytes) };
  if (text === undefined || (format === "JSON" && !json)) return { size, format };
  return { size, format, shown: visible(format === "JSON" ? indentJson(text) : text) };
}
