import { useContext, useState } from "preact/hooks";
import { Permission } from "../../../protocol/codes.ts";
import type { AclEntry } from "../../messages.ts";
import { AclList, PERMISSIONS } from "../acl-list.tsx";
import { call } from "../api.ts";
import { seemsToGrant } from "../logins.ts";
import { StatusContext } from "../pulse.ts";
import { useBase } from "./base.ts";
import { Checkbox, Dialog, type NodeDialogProps, seen } from "./dialog.tsx";

/** The usual schemes, each with an example of its id. */
const SCHEMES: Record<string, string | undefined> = {
  world: "anyone",
  auth: "the console's logins",
  digest: "user, or user:hash",
  sasl: "user",
  x509: "CN=user,O=Acme",
  ip: "10.0.0.0/8",
};
const FIXED_IDS: Record<string, string | undefined> = { world: "anyone", auth: "" };

export function AclDialog(props: NodeDialogProps) {
  const { path, details, onClose } = props;
  const { base, hasMoved, rebase } = useBase(props);
  const identities = useContext(StatusContext).pulse?.identities ?? [];
  const [entries, setEntries] = useState<readonly AclEntry[]>(details.acl);
  const [acceptsLockOut, setAcceptsLockOut] = useState(false);
  const acl = entries.map((entry) => ({ ...entry, id: entry.id.trim() }));
  const mayLockOut = acl.length > 0 && !seemsToGrant(acl, Permission.admin, identities);
  const save = async (signal: AbortSignal): Promise<void> => {
    if (acl.length === 0) throw new Error("An ACL needs at least one entry.");
    if (acl.some(({ scheme, id }) => !id && scheme !== "auth")) throw new Error("An entry lacks its id.");
    if (mayLockOut && !acceptsLockOut) throw new Error("Grant the console admin, or tick the box to go on without.");
    await call("setAcl", { ...seen(path, base.stat), version: base.stat.aversion, acl }, signal).catch(rebase);
  };
  const add = () => setEntries([...entries, { scheme: "digest", id: "", perms: Permission.read }]);
  return (
    <Dialog title="Edit the ACL" path={path} verb={hasMoved ? "Replace it" : "Save"} onSubmit={save} onClose={onClose}>
      {hasMoved && (
        <section class="field current" aria-label="On the server now">
          <span>On the server now</span>
          <AclList acl={base.acl} />
        </section>
      )}
      {entries.map((entry, index) => (
        <EntryEditor
          key={index}
          entry={entry}
          label={`Entry ${index + 1}`}
          onChange={(next) => setEntries(entries.with(index, next))}
          onRemove={() => setEntries(entries.toSpliced(index, 1))}
        />
      ))}
      <div>
        <button type="button" onClick={add}>
          Add an entry
        </button>
      </div>
      <p class="muted">It applies to this node alone. Create and delete are about its children.</p>
      {mayLockOut && (
        <Checkbox
          label="Save it although the console may lose admin, and so be unable to change it back"
          checked={acceptsLockOut}
          onChange={setAcceptsLockOut}
        />
      )}
    </Dialog>
  );
}

interface EntryProps {
  readonly entry: AclEntry;
  readonly label: string;
  onChange(entry: AclEntry): void;
  onRemove(): void;
}

function EntryEditor({ entry, label, onChange, onRemove }: EntryProps) {
  const { scheme, id, perms, password = "" } = entry;
  const setScheme = (to: string) => onChange({ scheme: to, id: FIXED_IDS[to] ?? "", perms });
  return (
    <fieldset class="entry" aria-label={label}>
      <div>
        <select aria-label="Scheme" value={scheme} onChange={(event) => setScheme(event.currentTarget.value)}>
          {[...new Set([...Object.keys(SCHEMES), scheme])].map((name) => (
            <option key={name} value={name}>
              {name}
            </option>
          ))}
        </select>
        <input
          aria-label="Id"
          placeholder={SCHEMES[scheme]}
          spellcheck={false}
          autocomplete="off"
          disabled={FIXED_IDS[scheme] !== undefined}
          value={id}
          onInput={(event) => onChange({ ...entry, id: event.currentTarget.value })}
        />
        {scheme === "digest" && (password || !id.includes(":")) && (
          <input
            type="password"
            aria-label="Password"
            placeholder="password"
            autocomplete="new-password"
            value={password}
            onInput={(event) => onChange({ ...entry, password: event.currentTarget.value })}
          />
        )}
        <button type="button" onClick={onRemove}>
          Remove
        </button>
      </div>
      <div>
        {PERMISSIONS.map((name) => (
          <Checkbox
            key={name}
            label={name}
            checked={Boolean(perms & Permission[name])}
            onChange={() => onChange({ ...entry, perms: perms ^ Permission[name] })}
          />
        ))}
      </div>
    </fieldset>
  );
}
