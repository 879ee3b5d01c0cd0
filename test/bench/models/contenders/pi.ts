// A script around `pi -p` that runs the check, and continues the session with the output of a failed check.
import { join } from "node:path";
import { runCheck } from "../repository.ts";
import { formatTask, MAX_PEER_REPLY_TOKENS, runTodosInOrder } from "./sequential.ts";

const MAX_ATTEMPTS = 3;
const MAX_FEEDBACK_CHARS = 1500;
const PI_FLAGS = ["-p", "--no-extensions", "--no-skills", "--no-prompt-templates", "--no-mcp"];

export const piScript = {
  async setUp({ fixture, server }) {
    const model = {
      id: server.modelId,
      contextWindow: server.contextWindow,
      maxTokens: MAX_PEER_REPLY_TOKENS,
      samplingParams: server.peerParams,
    };
    const compat = { maxTokensField: "max_tokens" };
    const provider = { baseUrl: server.baseUrl, api: "openai-completions", apiKey: "none", compat, models: [model] };
    fixture.writeFile(join(fixture.agentDir, "models.json"), { providers: { local: provider } });
    fixture.writeFile(join(fixture.agentDir, "settings.json"), { defaultProvider: "local", defaultModel: model.id });
    // Fills Node's compile cache before the timed run.
    await fixture.runPi(["--list-models"]);
  },

  run(context, suite) {
    const { fixture, appendLog } = context;
    return runTodosInOrder(context, suite, async (todo, signal) => {
      const sessionFlags = ["--session-dir", join(fixture.home, "sessions", todo.name)];
      const attachments = fixture.pathExists(todo.path) ? [`@${todo.path}`] : [];
      let args = [...attachments, `${formatTask(todo)}\n\nSave the change to ${todo.path} with your tools.`];
      for (let attempt = 1; ; attempt++) {
        const options = { cancelSignal: signal, killDescendants: true };
        appendLog((await fixture.runPi([...PI_FLAGS, ...sessionFlags, ...args], options)).all);
        const check = await runCheck(fixture, todo.check);
        if (check.hasPassed || signal.aborted || attempt === MAX_ATTEMPTS) return check;
        const feedback = `\`${todo.check}\` failed:\n\n${check.output.slice(-MAX_FEEDBACK_CHARS)}`;
        args = ["--continue", `${feedback}\n\nFix ${todo.path} with your tools.`];
      }
    });
  },
};
