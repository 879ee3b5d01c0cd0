// The scripted model that every contender uses. It is stateless: each reply depends only on the request.
import { CHECK_COMMAND } from "./epics.ts";

const createToolReply = (text, name, args) => ({ text, calls: [{ name, args }] });

export function createCoderScript(epic) {
  const todosByTitle = new Map(epic.todos.map((todo) => [todo.title, todo]));
  return ({ messages, tools, body, model }) => {
    const transcript = messages.map(({ text }) => text).join("\n");
    const todo = todosByTitle.get(/# Your todo: (Add part\d+)/.exec(transcript)?.[1]);
    if (todo === undefined) throw new Error('The request has no "# Your todo:" heading for a todo of the epic.');
    if (model !== todo.model) throw new Error(`${todo.title}: expected model ${todo.model}, got ${model}.`);
    if (!transcript.includes(epic.files["AGENTS.md"]?.trim() ?? ""))
      throw new Error(`${todo.title}: the request does not include AGENTS.md.`);
    const calledTools = body.messages.flatMap((message) => message.tool_calls ?? []).map((call) => call.function.name);
    const { injectedBug } = todo;

    if (!calledTools.includes("write")) {
      for (const paths of todo.readBatches) {
        const unreadPaths = paths.filter((path) => !transcript.includes(epic.expectedFiles[path].trim()));
        if (unreadPaths.length === 0) continue;
        if (calledTools.length > todo.readBatches.flat().length)
          throw new Error(`${todo.title}: the read tool did not return the content of ${unreadPaths}.`);
        const calls = unreadPaths.map((path) => ({ name: "read", args: { path } }));
        return { text: "I need to see the code that this builds on.", calls };
      }
      const content = injectedBug ? todo.content.replace(injectedBug.correctText, injectedBug.buggyText) : todo.content;
      return createToolReply("Now I will write the module.", "write", { path: todo.path, content });
    }
    if (epic.check && calledTools.at(-1) !== "bash")
      return createToolReply("Let me run its tests.", "bash", { command: `${CHECK_COMMAND} ${todo.name}` });
    if (injectedBug && messages.at(-1).text.includes("FAILED") && !calledTools.includes("edit")) {
      const edits = [{ oldText: injectedBug.buggyText, newText: injectedBug.correctText }];
      return createToolReply("The sign of the last term is wrong.", "edit", { path: todo.path, edits });
    }
    const summary = `Added ${todo.path}, which exports the value that the todo asks for.`;
    return tools.includes("report") ? createToolReply("", "report", { status: "done", summary }) : { text: summary };
  };
}
