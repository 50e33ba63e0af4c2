import { useState } from "preact/hooks";
import { printable } from "../../../base/printable.ts";
import { type Counts, MEASURES, type Measure } from "../../../protocol/control.ts";
import type { Top } from "../../messages.ts";
import { call } from "../api.ts";
import { brief } from "../format.ts";
import { Card, Notice } from "../parts.tsx";
import { ActButtons, Gaps, type OnAct, Pending, ServerPath, Table } from "./parts.tsx";
import { usePolled } from "./polling.ts";

const COLUMNS = ["reads", "writes", "bytes", "events", "errors"] as const;

export function BusiestCard({ onAct }: { onAct: OnAct }) {
  const [sort, setSort] = useState<Measure>("requests");
  const { value, error } = usePolled(sort, 0, () => call("top", { sort }));
  const order = (
    <label>
      per second, by{" "}
      <select value={sort} onChange={(event) => setSort(event.currentTarget.value as Measure)}>
        {MEASURES.map((measure) => (
          <option key={measure}>{measure}</option>
        ))}
      </select>
    </label>
  );
  return (
    <Card title="Busiest" aside={order}>
      <div class="busiest">
        {value ? <Busiest top={value} onAct={onAct} /> : <Pending error={error}>Counting…</Pending>}
      </div>
    </Card>
  );
}

function Busiest({ top, onAct }: { top: Top; onAct: OnAct }) {
  const { sessions, addresses, paths, seconds, chroot } = top;
  const head = (name: string) => [name, ...COLUMNS, ""].map((column) => <th key={column}>{column}</th>);
  const rates = (counts: Counts) => COLUMNS.map((column) => <td key={column}>{brief(counts[column] / seconds)}</td>);
  return (
    <>
      <Gaps missing={top.missing} />
      {sessions.length === 0 ? (
        <Notice title="All is quiet">No client did anything in the last {seconds} seconds.</Notice>
      ) : (
        <>
          <Table label="Busiest sessions" head={head("session")}>
            {sessions.map((row) => (
              <tr key={row.session}>
                <td>
                  <div class="who">
                    <code>{row.session}</code>
                    <span class="muted">{printable([row.address, ...row.logins].join(" · "))}</span>
                    {row.path && <ServerPath path={row.path} chroot={chroot} />}
                  </div>
                </td>
                {rates(row)}
                <td>
                  {row.session === top.own ? (
                    <span class="tag">this console</span>
                  ) : (
                    <ActButtons suspect={row} onAct={onAct} />
                  )}
                </td>
              </tr>
            ))}
          </Table>
          <Table label="Busiest paths" head={head("path")}>
            {paths.map((row) => (
              <tr key={row.path}>
                <td>
                  <ServerPath path={row.path} chroot={chroot} />
                </td>
                {rates(row)}
                <td />
              </tr>
            ))}
          </Table>
          <Table label="Busiest addresses" head={head("address")}>
            {addresses.map((row) => (
              <tr key={row.address}>
                <td>{row.address}</td>
                {rates(row)}
                <td>
                  <ActButtons suspect={row} onAct={onAct} />
                </td>
              </tr>
            ))}
          </Table>
        </>
      )}
    </>
  );
}
