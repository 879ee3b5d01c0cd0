/** The commands and replies on a run's control socket. */
import * as z from "zod";
import { UserError } from "../system/errors.ts";
import type { Activity } from "./activity.ts";

const MAX_STEER_CHARS = 16_000;

const todo = z.string().regex(/^[0-9a-f]+$/);
const text = z
  .string()
  .trim()
  .min(1, "The text must not be empty.")
  .max(MAX_STEER_CHARS, `A steer has at most ${MAX_STEER_CHARS} characters. Put longer text in the todo.`);

export const ControlCommand = z.discriminatedUnion("type", [
  z.object({ type: z.literal("steer"), todo, text }),
  z.object({ type: z.enum(["kill", "retry"]), todo }),
  z.object({ type: z.enum(["pause", "resume", "stop", "activity"]) }),
]);
export type ControlCommand = z.infer<typeof ControlCommand>;

/** `text` is a message for the user. `refusal` is the message of an error. */
export type ControlReply = { readonly text: string; readonly activity?: Activity } | { readonly refusal: string };

export function parseControlCommand(value: unknown): ControlCommand {
  const { data, error } = ControlCommand.safeParse(value);
  if (data) return data;
  throw new UserError(error.issues.map(({ message }) => message).join(" "));
}
