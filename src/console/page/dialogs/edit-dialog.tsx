import { useMemo, useState } from "preact/hooks";
import { call } from "../api.ts";
import { visible } from "../values.ts";
import { useBase } from "./base.ts";
import { Dialog, type NodeDialogProps, seen } from "./dialog.tsx";
import { base64Of, draftOf, ValueEditor } from "./value-editor.tsx";

/** It starts from the node's value, unless another is `proposed`. */
export function EditDialog(props: NodeDialogProps & { proposed?: string }) {
  const { path, details, proposed, onClose } = props;
  const { base, hasMoved, rebase } = useBase(props);
  const [draft, setDraft] = useState(() => draftOf(proposed ?? details.base64 ?? ""));
  const current = useMemo(() => draftOf(base.base64 ?? ""), [base]);
  const save = async (signal: AbortSignal): Promise<void> => {
    await call("save", { ...seen(path, base.stat), base64: base64Of(draft) }, signal).catch(rebase);
  };
  return (
    <Dialog
      title="Edit the value"
      path={path}
      verb={hasMoved ? "Replace it" : "Save"}
      onSubmit={save}
      onClose={onClose}
    >
      {hasMoved && (
        <section class="field current" aria-label="On the server now">
          <span>
            On the server now, at version {base.stat.version}
            {current.isHex && ", as hex"}
          </span>
          <pre>{visible(current.text)}</pre>
        </section>
      )}
      <ValueEditor draft={draft} onChange={setDraft} />
      <p class="muted">It is saved only if the node is still at version {base.stat.version}.</p>
    </Dialog>
  );
}
