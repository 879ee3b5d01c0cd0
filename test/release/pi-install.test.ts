// `pi install` uses the real user's npm registry and cache. The installed package then runs without `pi` on PATH.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { startRpc } from "../extensions/pi.ts";
import { EPIC_ID, listLandedIds, replyWithCompletedTodo, writeEpic } from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { PACKAGE_ROOT, PI_CLI_PATH } from "../support/test-fixture.ts";

/** Serves this checkout's HEAD on loopback and returns its URL, because Pi does not accept file:// URLs. */
async function serveGitRepository(fixture) {
  const basePath = join(fixture.root, "served");
  fixture.runGit("init", "-q", "--bare", "-b", "main", join(basePath, "user/pi-swarm"));
  fixture.runGit("-C", join(basePath, "user/pi-swarm"), "fetch", "-q", "--update-shallow", PACKAGE_ROOT, "HEAD:main");
  const server = createServer({ pauseOnConnect: true }, (socket) => {
    const args = ["daemon", "--inetd", "--export-all", "--log-destination=none", `--base-path=${basePath}`];
    spawn("git", args, { stdio: [socket, socket, "ignore"] }).on("exit", () => socket.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  fixture.onDispose(() => server.close());
  // Without the `git:` prefix, Pi parses the source as a path.
  return `git:git://127.0.0.1:${server.address().port}/user/pi-swarm`;
}

test.for([
  ["the checkout", () => PACKAGE_ROOT],
  ["a git URL", serveGitRepository],
])(
  "pi install of %s loads all extensions and skills without warnings, and /swarm runs an epic",
  async ([, resolveSource]) => {
    const fixture = createFixture();
    writeEpic(fixture, { a: {} });
    await fixture.startServer((request) =>
      request.tools.includes("report") ? replyWithCompletedTodo(request) : { text: "ok" },
    );
    const userEnv = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^npm_/.test(name)));
    const env = { ...userEnv, PI_CODING_AGENT_DIR: fixture.agentDir };
    await execa(process.execPath, [PI_CLI_PATH, "install", await resolveSource(fixture)], {
      cwd: fixture.home,
      env,
      extendEnv: false,
    });

    expect(await fixture.runPi(["-p", "hello"])).toMatchObject({ stdout: "ok", stderr: "" });
    const pi = startRpc(fixture, []);
    const skillCommands = readdirSync(join(PACKAGE_ROOT, "skills")).map((name) => `skill:${name}`);
    expect((await pi.sendCommand("get_commands")).commands.map(({ name }) => name)).toEqual(
      expect.arrayContaining(["swarm", "todos", "mode", "goal", "loop", "review", "answer", ...skillCommands]),
    );
    expect(await pi.sendPrompt(`/swarm run ${EPIC_ID}`)).toContain("The run continues after Pi exits");
    await expect.poll(() => JSON.stringify(pi.events)).toContain("Finished: 1 of 1 todo closed");
    expect(listLandedIds(fixture)).toHaveLength(1);
    expect((await pi.sendCommand("bash", { command: "pi-swarm run --dry-run e91c" })).output).toContain(
      "0 todos to do",
    );
  },
);
