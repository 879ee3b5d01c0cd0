// Aider with its lint and test loop, which sends failures back to the model up to three times.
import { join } from "node:path";
import { installPythonPackages } from "../../../support/conda.ts";
import { CHECK_TIMEOUT_MS } from "../repository.ts";
import { formatTask, MAX_PEER_REPLY_TOKENS, runTodosInOrder } from "./sequential.ts";

const AIDER_FLAGS = [
  "--yes-always",
  "--auto-test",
  // Each commit would cost a request for its message.
  "--no-auto-commits",
  "--no-dirty-commits",
  "--no-gitignore",
  "--map-tokens=0",
  "--no-suggest-shell-commands",
  "--no-detect-urls",
  "--disable-playwright",
  "--no-check-update",
  "--no-analytics",
  "--no-show-release-notes",
  "--no-show-model-warnings",
  "--no-pretty",
  "--no-fancy-input",
];

/** `--yes-always` accepts offers to open documentation, so BROWSER is a command that does nothing. */
const AIDER_ENV = { BROWSER: "true", LITELLM_LOCAL_MODEL_COST_MAP: "True", OPENAI_API_KEY: "none" };

export const aider = {
  /** Returns a function that runs Aider with additional arguments. */
  async setUp({ fixture, server }, suite) {
    const executable = join(await installPythonPackages("aider", "3.12", "aider-chat"), "aider");
    const model = `openai/${server.modelId}`;
    const metadata = {
      max_input_tokens: server.contextWindow,
      max_output_tokens: MAX_PEER_REPLY_TOKENS,
      litellm_provider: "openai",
      mode: "chat",
    };
    const settings = {
      name: model,
      edit_format: suite.aiderEditFormat,
      use_temperature: server.peerParams.temperature ?? true,
      extra_params: { max_tokens: MAX_PEER_REPLY_TOKENS, extra_body: server.peerParams },
    };
    const commonArgs = [
      ...AIDER_FLAGS,
      `--model=${model}`,
      `--openai-api-base=${server.baseUrl}`,
      `--model-metadata-file=${fixture.writeFile(join(fixture.home, "metadata.json"), { [model]: metadata })}`,
      `--model-settings-file=${fixture.writeFile(join(fixture.home, "settings.yml"), [settings])}`,
      `--chat-history-file=${join(fixture.home, "chat-history.md")}`,
      `--input-history-file=${join(fixture.home, "input-history")}`,
      // Prevents requests that summarize the chat history.
      `--max-chat-history-tokens=${server.contextWindow}`,
    ];
    const runAider = (args, cancelSignal) =>
      fixture.spawn(executable, [...commonArgs, ...args], { env: AIDER_ENV, cancelSignal, killDescendants: true });
    // The first start imports and compiles every dependency, which must not count in the timed run.
    const warmUp = await runAider(["--exit"]);
    if (warmUp.failed) throw new Error(warmUp.message);
    return runAider;
  },

  run(context, suite, runAider) {
    const { fixture, appendLog } = context;
    return runTodosInOrder(context, suite, async (todo, signal) => {
      // Aider has no timeout for its test command.
      const testCommand = `timeout ${CHECK_TIMEOUT_MS / 1000} ${todo.check}`;
      // Aider spends a request on adding each file that a reply mentions, so it sees only the file to edit.
      const ignorePath = fixture.writeFile(join(fixture.home, "aiderignore"), `*.*\n!/${todo.path}\n`);
      const args = [`--aiderignore=${ignorePath}`, `--test-cmd=${testCommand}`, `--message=${formatTask(todo)}`];
      const result = await runAider([...args, todo.path], signal);
      appendLog(result.all);
    });
  },
};
