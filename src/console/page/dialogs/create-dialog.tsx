import { useState } from "preact/hooks";
import { childPath } from "../../../protocol/paths.ts";
import { call } from "../api.ts";
import { go } from "../route.ts";
import { Checkbox, Dialog, type NodeDialogProps, TextField } from "./dialog.tsx";
import { base64Of, draftOf, ValueEditor } from "./value-editor.tsx";

export function CreateDialog({ path: parent, onClose }: NodeDialogProps) {
  const [name, setName] = useState("");
  const [draft, setDraft] = useState(draftOf(""));
  const [sequential, setSequential] = useState(false);
  const [inheritAcl, setInheritAcl] = useState(true);
  const create = async (signal: AbortSignal): Promise<void> => {
    if (!name) throw new Error("Give the new node a name.");
    if (name.includes("/")) throw new Error("A name cannot hold a /. Create one level at a time.");
    go(
      await call("create", { path: childPath(parent, name), base64: base64Of(draft), sequential, inheritAcl }, signal),
    );
  };
  return (
    <Dialog title="New child" path={parent} verb="Create" onSubmit={create} onClose={onClose}>
      <TextField label="Name" value={name} onInput={setName} />
      {name !== name.trim() && <p class="muted">The space at its start or end will be part of the name.</p>}
      <ValueEditor draft={draft} onChange={setDraft} />
      <Checkbox label="Append a sequence number" checked={sequential} onChange={setSequential} />
      <Checkbox
        label="Copy the parent's ACL (otherwise it is open to all)"
        checked={inheritAcl}
        onChange={setInheritAcl}
      />
    </Dialog>
  );
}
