/** The servers' answers to `srvr` over the last minutes, and the elections and changes of role that they show. */
import { useState } from "preact/hooks";
import { epochOf } from "../../../protocol/zxid.ts";
import type { ServerSample, Survey } from "../../messages.ts";
import { call } from "../api.ts";
import { useRepeat } from "../hooks.ts";

const WINDOW_MS = 120_000;
const KEPT_EVENTS = 50;
/** A survey takes at most four seconds, so a longer time between two means that the page could not ask. */
export const GAP_MS = 6000;

export interface Surveys {
  /** Oldest first. */
  readonly history: readonly Survey[];
  /** Newest first. */
  readonly events: readonly { time: number; text: string }[];
}

export const nameOf = ({ id, address }: ServerSample): string => (id === undefined ? address : `Server ${id}`);
export const leads = ({ role }: ServerSample): boolean => role === "leader" || role === "standalone";

/** Of two that claim to lead, one has yet to learn of the other's later epoch. */
export function leaderOf(servers: readonly ServerSample[]): ServerSample | undefined {
  return servers.filter(leads).sort((a, b) => Number(BigInt(b.zxid ?? 0) - BigInt(a.zxid ?? 0)))[0];
}

export function useSurveys(): Surveys {
  const [surveys, setSurveys] = useState<Surveys>({ history: [], events: [] });
  useRepeat(async () => {
    const survey = await call("survey", {});
    setSurveys((earlier) => withSurvey(earlier, survey));
    return survey.servers.some(({ role }) => role === "not serving") ? 300 : 1000;
  });
  return surveys;
}

function withSurvey({ history, events }: Surveys, survey: Survey): Surveys {
  const { time } = survey;
  const previous = history.at(-1);
  if (previous?.time === time) return { history, events };
  // The servers' ids come with the membership, a moment after the first samples.
  const isRenamed = previous?.servers[0].id === undefined && survey.servers[0].id !== undefined;
  const unwatched = previous ? time - previous.time : 0;
  const texts = [
    ...(unwatched > GAP_MS ? [`The servers went unwatched for ${Math.round(unwatched / 1000)} s`] : []),
    ...news(survey, isRenamed ? [] : history),
  ];
  const kept = isRenamed && events.length === 1 ? [] : events;
  return {
    history: [...history.filter((earlier) => earlier.time > time - WINDOW_MS), survey],
    events: [...texts.reverse().map((text) => ({ time, text })), ...kept].slice(0, KEPT_EVENTS),
  };
}

/** An election is often over between two samples, and then shows as a new epoch. */
function news({ servers }: Survey, history: readonly Survey[]): string[] {
  const previous = history.at(-1);
  const epoch = (server?: ServerSample) => server?.zxid && epochOf(BigInt(server.zxid));
  const [leader, former] = [leaderOf(servers), leaderOf(previous?.servers ?? [])];
  const lines = servers.flatMap((server) => {
    const before = previous?.servers.find(({ address }) => address === server.address);
    return before && before.role !== server.role && server !== leader
      ? `${nameOf(server)} is ${server.role.replace(/^(?=follower|observer)/, "now ")}`
      : [];
  });
  if (!leader) return former || !previous ? [...lines, "No leader is in sight"] : lines;
  if (epoch(former) === epoch(leader)) return lines;
  if (leader.role === "standalone") return [...lines, `${nameOf(leader)} serves alone`];
  // A leader that only now comes into sight may have led all along.
  const lastSeen = history.map((earlier) => leaderOf(earlier.servers)).findLast(Boolean);
  const isNew = lastSeen && epoch(lastSeen) !== epoch(leader);
  return [...lines, `${nameOf(leader)} ${isNew ? "was elected leader" : "leads"} in epoch ${epoch(leader)}`];
}
