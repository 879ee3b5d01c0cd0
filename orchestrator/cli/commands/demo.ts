/** `pi-swarm demo`: runs a small epic in a temporary repository. */
import type { Command } from "commander";
import { createDemo, startDemoModel } from "../../demo/demo.ts";
import { cleanUpRuns } from "../../run/clean.ts";
import { quoteShellArgument } from "../../system/text.ts";
import { executeRunCommand } from "./run.ts";

export function defineCommand(command: Command): void {
  command.option("--model <provider/id>", "use this model instead of the scripted one").action(runDemo);
}

async function runDemo({ model }: { readonly model?: string }): Promise<void> {
  const demo = await createDemo();
  const scriptedModel = model === undefined ? await startDemoModel(demo) : undefined;
  if (scriptedModel) process.env.PI_CODING_AGENT_DIR = scriptedModel.agentDir;
  delete process.env.PI_TODO_PATH;
  if (scriptedModel) console.log("The model in this demo is scripted. Pi, git and the checks are real.\n");
  try {
    await executeRunCommand(demo.checkout, demo.epic, { singleModel: model });
    await cleanUpRuns(demo.checkout, { removesUnlandedWork: false });
  } finally {
    await scriptedModel?.server.close();
  }
  console.log(`\nThe demo's repository is kept for inspection:\n  cd ${quoteShellArgument(demo.checkout)}`);
}
