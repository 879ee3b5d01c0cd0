/** Reads user-edited text files. */
import { readFileSync } from "node:fs";
import { hasErrorCode, ignoreMissing, UserError } from "./errors.ts";

/** Decodes `file` as UTF-8 and strips the BOM. Returns "" if it is missing. Throws `UserError` on invalid UTF-8. */
export function readText(file: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(ignoreMissing(() => readFileSync(file)));
  } catch (error) {
    if (hasErrorCode(error, "EISDIR")) throw new UserError(`${file} is a directory. Replace it with a file.`);
    if (!hasErrorCode(error, "ERR_ENCODING_INVALID_ENCODED_DATA")) throw error;
    throw new UserError(`${file} is not UTF-8 text. Save it as UTF-8.`);
  }
}
