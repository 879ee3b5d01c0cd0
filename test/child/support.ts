// Helpers for the scripted server in the end-to-end tests of orchestrator/child/.
import { getTodoTitle } from "../support/epic.ts";

export const createError = (status, message) => ({ error: { status, message } });
export const listTodoRequests = (server, title) => server.requests.filter((request) => getTodoTitle(request) === title);
