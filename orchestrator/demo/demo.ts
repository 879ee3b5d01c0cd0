/** Creates the demo's temporary repository, and starts its scripted model server. */
import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Git } from "../git/git.ts";
import { getInheritedEnvironment } from "../process/environment.ts";
import { TodoStore } from "../todos/store.ts";
import { EPIC_TITLE, PROJECT_FILES, TODOS } from "./epic.ts";
import { type Script, type ScriptedServer, startScriptedServer } from "./scripted-server.ts";

export interface Demo {
  readonly checkout: string;
  readonly epic: string;
}

/** The delay between streamed words, so that the user can follow the output. */
const WORD_DELAY_MS = 25;

export async function createDemo(): Promise<Demo> {
  const checkout = join(realpathSync(mkdtempSync(join(tmpdir(), "pi-swarm-demo-"))), "textstats");
  writeFiles(checkout, PROJECT_FILES);
  const flags = ["user.name=pi-swarm", "user.email=pi-swarm@localhost"].flatMap((setting) => ["-c", setting]);
  const git = new Git({ cwd: checkout, env: getInheritedEnvironment(checkout), flags });
  await git.run(["init", "--quiet", "--initial-branch=main"]);
  await git.run(["add", "--force", "."]);
  await git.run(["commit", "--quiet", "--no-gpg-sign", "--message", "Start textstats"]);
  const drafts = TODOS.map(({ submissions: _, ...draft }) => ({ ...draft, parent: "epic" }));
  const [epic] = await new TodoStore(join(checkout, ".pi/todos")).createAll([
    { key: "epic", title: EPIC_TITLE },
    ...drafts,
  ]);
  return { checkout, epic: epic?.id ?? "" };
}

/** Returns the server, and an agent directory that configures only that server and no user settings. */
export async function startDemoModel({ checkout }: Demo): Promise<{ server: ScriptedServer; agentDir: string }> {
  const server = await startScriptedServer({ script: generateDemoReply });
  const agentDir = join(dirname(checkout), "agent");
  const provider = {
    baseUrl: server.baseUrl,
    api: "openai-completions",
    apiKey: "none",
    models: [{ id: "demo", contextWindow: 32_768 }],
  };
  writeFiles(agentDir, {
    "models.json": JSON.stringify({ providers: { scripted: provider } }),
    "settings.json": JSON.stringify({ defaultProvider: "scripted", defaultModel: "demo" }),
    // With capacity for all ready todos, both README todos start from the same commit.
    "swarm.json": JSON.stringify({ servers: { scripted: { slots: 3, cachedConversations: 8 } } }),
  });
  return { server, agentDir };
}

const generateDemoReply: Script = ({ messages }) => {
  const todo = TODOS.find(({ title }) => messages[1]?.text.includes(`# Your todo: ${title}`));
  const rejectionCount = messages.filter(({ text }) => text.includes("call report again")).length;
  const files = Object.entries(todo?.submissions[Math.min(rejectionCount, todo.submissions.length - 1)] ?? {});
  const pathList = files.map(([path]) => path).join(", ");
  const lastMessage = messages.at(-1);
  if (lastMessage?.role === "tool" && !lastMessage.text.includes("call report again")) {
    return {
      text: streamWords("That should do it."),
      calls: [{ name: "report", args: { status: "done", summary: `Wrote ${pathList}.` } }],
    };
  }
  return {
    text: streamWords(
      `This is a scripted reply. ${rejectionCount > 0 ? "My work was sent back, so I will correct" : "I will write"} ${pathList}.`,
    ),
    calls: files.map(([path, content]) => ({ name: "write", args: { path, content } })),
  };
};

async function* streamWords(text: string): AsyncIterable<string> {
  for (const word of text.split(/(?= )/)) yield await sleep(WORD_DELAY_MS, word);
}

function writeFiles(directory: string, files: Readonly<Record<string, string>>): void {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), content);
  }
}
