/** The common result type of the import parsers. */
import type { TodoDraft } from "../drafts.ts";

export interface ImportDraft extends TodoDraft {
  /** Identifies the item in messages and in the links of other drafts. */
  readonly key: string;
  readonly source: string;
}

export interface ParsedImport {
  readonly drafts: readonly ImportDraft[];
  /** One sentence for each item or link that was skipped or reinterpreted. */
  readonly notes: readonly string[];
}
