/** `pi-swarm import`: creates todos from a beads file or a Markdown checklist. */
import type { Command } from "commander";
import { formatCount, toSingleLine } from "../../system/text.ts";
import { importFile } from "../../todos/import/import.ts";
import { buildTreeRows, toTodoRecord } from "../../todos/listing.ts";
import { renderRows } from "../../todos/render.ts";
import { TodoStore } from "../../todos/store.ts";

export function defineCommand(command: Command): void {
  command
    .argument("<file>", "a beads issues.jsonl, or Markdown with `- [ ]` items")
    .option("--parent <id>", "the parent of the file's top-level items")
    .option("--json", "print the result as JSON")
    .action(async (file: string, { parent, json }: { parent?: string; json?: true }) => {
      const store = TodoStore.open(process.cwd());
      const { added, existing, notes } = await importFile(store, file, parent);
      const { graph } = store.load();
      if (json) {
        const addedRecords = added.map((todo) => toTodoRecord(graph, todo));
        const existingRecords = existing.map((todo) => toTodoRecord(graph, todo));
        return console.log(JSON.stringify({ added: addedRecords, existing: existingRecords, notes }, null, 2));
      }
      const visibleIds = new Set(
        added.flatMap(({ id }) => [id, ...graph.getAncestors(id).map((ancestor) => ancestor.id)]),
      );
      const rows = buildTreeRows(graph).filter(({ todo }) => visibleIds.has(todo.id));
      const skippedNote =
        existing.length > 0 ? ` Skipped ${formatCount(existing.length, "todo")} imported before.` : "";
      console.log(
        [...renderRows(graph, rows), `Imported ${formatCount(added.length, "todo")}.${skippedNote}`].join("\n"),
      );
      if (added.length > 0) for (const note of notes) console.error(`pi-swarm: ${toSingleLine(note)}`);
    });
}
