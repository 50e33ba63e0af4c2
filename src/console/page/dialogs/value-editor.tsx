import { useState } from "preact/hooks";
import { fromBase64, fromHex, toBase64, toHex, toText } from "../values.ts";
import { Checkbox } from "./dialog.tsx";

/** A value as it stands in the editor. */
export interface Draft {
  readonly text: string;
  readonly isHex: boolean;
}

/** A text area turns CR into LF, so a value that has one is edited as hex, like one that is not text. */
const asEditableText = (bytes: Uint8Array) => (bytes.includes(13) || bytes.includes(0) ? undefined : toText(bytes));
const bytesOf = ({ text, isHex }: Draft) => (isHex ? fromHex(text) : new TextEncoder().encode(text));

export const base64Of = (draft: Draft): string => toBase64(bytesOf(draft));

export function draftOf(base64: string): Draft {
  const bytes = fromBase64(base64);
  const text = asEditableText(bytes);
  return { text: text ?? toHex(bytes), isHex: text === undefined };
}

export function ValueEditor({ draft, onChange }: { draft: Draft; onChange(draft: Draft): void }) {
  // Each refusal is a new object, so that the box is drawn again as it was.
  const [refusal, setRefusal] = useState<Error>();
  const change = (next: Draft): void => {
    setRefusal(undefined);
    onChange(next);
  };
  const convert = (isHex: boolean): void => {
    try {
      const text = isHex ? toHex(bytesOf(draft)) : asEditableText(bytesOf(draft));
      if (text === undefined) throw new Error("These bytes would not survive being edited as text.");
      change({ text, isHex });
    } catch (error) {
      setRefusal(error as Error);
    }
  };
  return (
    <>
      <label class="field">
        <span>Value</span>
        <textarea
          rows={10}
          spellcheck={false}
          value={draft.text}
          onInput={(event) => change({ ...draft, text: event.currentTarget.value })}
        />
      </label>
      <Checkbox label="As hex" checked={draft.isHex} onChange={convert} />
      <p class="problem" role="alert">
        {refusal?.message}
      </p>
    </>
  );
}
