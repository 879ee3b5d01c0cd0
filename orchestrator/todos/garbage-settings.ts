/** Reads a todo directory's settings.json. A separate module, so that zod loads only if that file exists. */
import * as z from "zod";
import { readJsonFile } from "../system/json-file.ts";

/** Strict, because ignoring a mistyped key would delete todos that the user meant to retain. */
const GarbageSettings = z.strictObject({ gc: z.boolean().optional(), gcDays: z.number().nonnegative().optional() });

export function readGarbageSettings(file: string): z.infer<typeof GarbageSettings> {
  return readJsonFile(file, GarbageSettings);
}
