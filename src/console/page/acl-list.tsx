import { Permission } from "../../protocol/codes.ts";
import type { Acl } from "../../protocol/records.ts";
import { identityName } from "./logins.ts";

export const PERMISSIONS = ["create", "delete", "read", "write", "admin"] as const;

export function AclList({ acl }: { acl: readonly Acl[] }) {
  return (
    <ul class="lines acl">
      {acl.map((entry) => (
        <li key={JSON.stringify(entry)}>
          <code>{identityName(entry)}</code>
          <div class="tags">
            {PERMISSIONS.filter((name) => entry.perms & Permission[name]).map((name) => (
              <span key={name} class="tag">
                {name}
              </span>
            ))}
          </div>
        </li>
      ))}
    </ul>
  );
}
