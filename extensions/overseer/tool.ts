/** Converts `overseer` tool calls to hub requests, and formats the hub's views as compact text for the model. */
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { sendHubRequest } from "../../orchestrator/hub/client/socket-client.ts";
import {
  type ConversationHeader,
  MAX_VIEW_ROWS,
  type RunRow,
  type ViewsByName,
} from "../../orchestrator/hub/protocol/messages.ts";
import type { LocalRequest, ViewTarget } from "../../orchestrator/hub/protocol/schemas.ts";
import { computeFileId } from "../../orchestrator/hub/server/file-cache.ts";
import { isLocalModel } from "../../orchestrator/models/locality.ts";
import { formatModelName } from "../../orchestrator/models/model.ts";
import { isRemoteModel } from "../../orchestrator/models/probe/index.ts";
import { CHILD_VARIABLE } from "../../orchestrator/process/environment.ts";
import { getErrorMessage, UserError } from "../../orchestrator/system/errors.ts";
import { expandHome } from "../../orchestrator/system/paths.ts";
import { formatCount, formatList, toSingleLine, truncateMiddle } from "../../orchestrator/system/text.ts";
import { formatTodoId, parseTodoId } from "../../orchestrator/todos/todo.ts";
import type { OverseerArguments } from "./parameters.ts";

const DEFAULT_WAIT_SECONDS = 600;
const POLL_INTERVAL_MS = 200;
const MAX_LISTED_ROWS = 30;
const MAX_TRANSCRIPT_ENTRIES = 200;
const MAX_REPLY_CHARS = 8000;

export async function executeOverseerTool(
  args: OverseerArguments,
  ctx: ExtensionContext,
  signal?: AbortSignal,
): Promise<string> {
  if (process.env[CHILD_VARIABLE])
    throw new UserError("An agent that another one started cannot oversee. Do the work yourself.");
  const sendRequest = async (request: LocalRequest): Promise<string> => (await sendHubRequest(request, signal)).text;
  const requireArgument = (key: "id" | "text" | "todo"): string => {
    const value = args[key]?.trim();
    if (!value) throw new UserError(`${args.action} needs "${key}".`);
    return value;
  };
  const ownId = computeFileId(ctx.sessionManager.getSessionFile() ?? "");
  if (args.id?.trim() === ownId) throw new UserError("That id is your own.");
  const requireTodoId = (): string => {
    const id = parseTodoId(requireArgument("todo"));
    if (id === undefined) throw new UserError('"todo" takes an id such as TODO-3fa91c07.');
    return id;
  };

  switch (args.action) {
    case "list":
      return listAgentsAndRuns(ownId, signal);
    case "spawn": {
      const cwd = resolve(ctx.cwd, expandHome(args.cwd ?? ""));
      const model = await resolveAllowedModel(args.model, ctx);
      const request = { type: "spawn", cwd, model, name: args.name, thinking: args.thinking } as const;
      const { data } = await sendHubRequest<ConversationHeader>(request, signal);
      const startedMessage = `Started ${data.id} on ${data.model}.`;
      if (!args.text?.trim()) return startedMessage;
      const promptResponse = sendRequest({ type: "prompt", id: data.id, text: args.text });
      return `${startedMessage} ${await promptResponse.then(() => "It is working on your text.", getErrorMessage)}`;
    }
    case "prompt":
      return sendRequest({ type: "prompt", id: requireArgument("id"), text: requireArgument("text") });
    case "read":
      return readAgentOrRun(requireArgument("id"), Date.now() + (args.wait ?? DEFAULT_WAIT_SECONDS) * 1000, signal);
    case "close":
      return sendRequest({ type: "close", id: requireArgument("id") });
    case "steer":
      return sendRequest({
        type: "order",
        id: requireArgument("id"),
        order: { type: "steer", todo: requireTodoId(), text: requireArgument("text") },
      });
    case "kill":
    case "retry":
      return sendRequest({
        type: "order",
        id: requireArgument("id"),
        order: { type: args.action, todo: requireTodoId() },
      });
    default:
      return sendRequest({ type: "order", id: requireArgument("id"), order: { type: args.action } });
  }
}

/**
 * Returns the current model or a local one. A remote model costs money and receives the source code, so it is allowed
 * only if the user selected it for this session.
 */
async function resolveAllowedModel(
  requestedName: string | undefined,
  { model, modelRegistry }: ExtensionContext,
): Promise<string> {
  const currentModelNames = model ? [formatModelName(model)] : [];
  const allowedNames = [
    ...new Set([...currentModelNames, ...modelRegistry.getAvailable().filter(isLocalModel).map(formatModelName)]),
  ];
  const name = requestedName?.trim() || currentModelNames[0];
  const otherModel = modelRegistry
    .getAvailable()
    .find((candidate) => formatModelName(candidate) === name && name !== currentModelNames[0]);
  if (name !== undefined && allowedNames.includes(name) && !(otherModel && (await isRemoteModel(otherModel))))
    return name;
  throw new UserError(
    `"model" must be exactly your own model or a local one: ${formatList(allowedNames, MAX_LISTED_ROWS)}.`,
  );
}

async function fetchView<Name extends keyof ViewsByName>(
  target: ViewTarget & { view: Name },
  signal?: AbortSignal,
): Promise<ViewsByName[Name]> {
  return (await sendHubRequest<ViewsByName[Name]>({ type: "read", target }, signal)).data;
}

async function listAgentsAndRuns(ownId: string, signal?: AbortSignal): Promise<string> {
  const { rows: conversations } = await fetchView({ view: "conversations", limit: MAX_LISTED_ROWS }, signal);
  const { rows: runs } = await fetchView({ view: "runs", limit: MAX_LISTED_ROWS }, signal);
  const agents = conversations.filter(({ id, status }) => status !== "closed" && id !== ownId);
  const lines = [
    ...agents.map(({ id, status, title, folder: directory }) => `agent ${id}, ${status}, in ${directory}: ${title}`),
    ...runs.map(describeRun),
  ];
  return lines.join("\n") || "There are no other agents, and no runs.";
}

async function readAgentOrRun(id: string, deadlineAt: number, signal?: AbortSignal): Promise<string> {
  const { rows: runs } = await fetchView({ view: "runs", limit: MAX_VIEW_ROWS }, signal);
  if (runs.some((run) => run.id === id)) {
    const { head, rows, more } = await fetchView({ view: "run", id, limit: MAX_LISTED_ROWS }, signal);
    const todos = rows.map((todo) =>
      toSingleLine(`${formatTodoId(todo.id)} ${todo.standing}: ${todo.title}. ${todo.note}`, 600),
    );
    return [describeRun(head), ...todos, ...(more > 0 ? [`and ${more} more`] : [])].join("\n");
  }
  while ((await sendHubRequest<boolean>({ type: "is busy", id }, signal)).data && Date.now() < deadlineAt) {
    await sleep(POLL_INTERVAL_MS, undefined, { signal });
  }
  const { head, rows } = await fetchView({ view: "conversation", id, limit: MAX_TRANSCRIPT_ENTRIES }, signal);
  const turnRows = rows.slice(rows.findLastIndex(({ kind }) => kind === "prompt") + 1);
  const toolCalls = turnRows.filter(({ kind }) => kind === "call").map(({ title }) => toSingleLine(title, 80));
  const lastReply = turnRows.findLast(({ kind }) => kind === "text" || kind === "error");
  const reply = head.draft || (lastReply?.isError ? `Its request failed: ${lastReply.text}` : lastReply?.text);
  return [
    head.status === "working" ? `${id} is still working. Read again for its reply.` : `${id} is ${head.status}.`,
    head.notice,
    toolCalls.length > 0 &&
      `It made ${formatCount(toolCalls.length, "tool call")}, ending with: ${toolCalls.slice(-5).join("; ")}`,
    reply ? `\n${truncateMiddle(reply, MAX_REPLY_CHARS)}` : "It has said nothing.",
  ]
    .filter(Boolean)
    .join("\n");
}

function describeRun({ id, status, closed, total, folder: directory, title }: RunRow): string {
  return `run ${id}, ${status}, ${closed} of ${total} closed, in ${directory}: ${title}`;
}
