/** The leader above, and those that follow it below. */
import { printable } from "../../../base/printable.ts";
import type { ServerSample } from "../../messages.ts";
import { count, plural } from "../format.ts";
import { leaderOf, leads, nameOf } from "./surveys.ts";

export function Picture({ servers }: { servers: readonly ServerSample[] }) {
  const leader = leaderOf(servers);
  const others = servers.filter((server) => server !== leader);
  const box = (server: ServerSample) => (
    <Server key={server.address} server={server} colour={servers.indexOf(server)} />
  );
  const problems = new Set(servers.flatMap(({ role, problem }) => (problem && role !== "unreachable" ? problem : [])));
  const wire = ({ address, role, zxid }: ServerSample, index: number) => {
    const x = (100 * (index + 0.5)) / others.length;
    const kind = !leader || !zxid ? "broken" : role === "observer" ? "observing" : "following";
    return <path key={address} d={`M50 0C50 6 ${x} 4 ${x} 10`} class={kind} />;
  };
  return (
    <div class="picture">
      <div class="tier">
        {leader ? (
          box(leader)
        ) : (
          <div class="server vacant">
            <strong>No leader in sight</strong>
            <p>{whyNoLeader(servers)}</p>
          </div>
        )}
      </div>
      {others.length > 0 && (
        <>
          <svg class="wires" viewBox="0 0 100 10" preserveAspectRatio="none" aria-hidden="true">
            {others.map(wire)}
          </svg>
          <div class="tier">{others.map(box)}</div>
        </>
      )}
      {[...problems].map((problem) => (
        <p key={problem} class="reasons muted">
          {printable(problem)}
        </p>
      ))}
    </div>
  );
}

/** The console may not know or reach every server, so it tells only what those that answer say. */
function whyNoLeader(servers: readonly ServerSample[]): string {
  if (servers.some(({ role }) => role === "follower" || role === "observer")) {
    return "A server here follows one that the console cannot reach, or that --server does not name.";
  }
  const answering = servers.filter(({ role }) => role !== "unreachable" && role !== "unknown").length;
  if (answering === 0) return "No server answers.";
  return `The console reaches ${answering} of ${plural(servers.length, "server")}. A leader needs a majority of the voters.`;
}

function Server({ server, colour }: { server: ServerSample; colour: number }) {
  const { id, address, role, zxid, lag, clients = 0, znodes = 0, version = "", problem = "" } = server;
  const following = lag === undefined ? "lag unknown" : lag > 0 ? `${count(lag)} behind` : "in step";
  return (
    <div class="server" data-role={role} data-address={address} title={printable(version)}>
      <header>
        <i class={`dot series-${colour % 6}`} />
        <strong>{nameOf(server)}</strong>
        <span class="tag">{printable(role)}</span>
      </header>
      <code>{[id !== undefined && address, zxid].filter(Boolean).join(" · ")}</code>
      {zxid && <p>{`${leads(server) ? plural(znodes, "node") : following} · ${plural(clients, "client")}`}</p>}
      {role === "unreachable" && <p>{printable(problem.replace(/^connect ECONNREFUSED.*/, "connection refused"))}</p>}
    </div>
  );
}
