import { describe, expect, test } from "vitest";
import { readJournal } from "../../orchestrator/journal/reader.ts";
import { buildExtensionArgs, getLastMessageText, serveReplies, startRpc } from "../extensions/pi.ts";
import {
  callBash,
  callReport,
  callWrite,
  createReply,
  findRunDirectory,
  getLastMessage,
  getTodoId,
  getTodoTitle,
  hangUntilAborted,
  listFixtureProcesses,
  listLandedIds,
  replyWithCompletedTodo,
  startRun,
  writeEpic,
} from "../support/epic.ts";
import { createFixture } from "../support/fixtures.ts";
import { createPairingLink, startHub, writeSession } from "./hub.ts";
import { openMobileBrowser, shouldSkipBrowserTests } from "./mobile-browser.ts";

const UNTRUSTED_HTML = '<img src="x" onerror="document.title = 1"><script>document.title = 1</script>';

/** Returns a reply that streams `text`, then keeps the stream open until `release` is called. */
function createPendingReply(text, calls) {
  const { promise, resolve: release } = Promise.withResolvers();
  async function* streamText() {
    yield text;
    await promise;
  }
  return { reply: { text: streamText(), calls }, release };
}

describe.skipIf(shouldSkipBrowserTests)("the web client in a mobile browser", () => {
  test("controls a run from pairing to revocation, across a hub restart", async () => {
    const fixture = createFixture({ "parse.js": "export function parse(text) {\n  return text;\n}\n" });
    const parserTitle = "Parse quoted fields";
    const questionTitle = "Choose a separator";
    const docsTitle = "Document <b>the format</b>";
    writeEpic(
      fixture,
      { a: { title: parserTitle }, b: { title: questionTitle }, c: { title: docsTitle, dependsOn: ["a", "b"] } },
      { title: "Import CSV files" },
    );
    const pendingReply = createPendingReply("Now I will try it on a quoted field", [callBash("echo tried")]);
    const writeCall = callWrite(
      "parse.js",
      `export function parse(text) {\n  // ${UNTRUSTED_HTML}\n  return text.split(",");\n}\n`,
    );
    const server = await fixture.startServer((request) => {
      const isAnswered = request.messages.some(({ text }) => text.includes("The user says: Semicolons"));
      if (getTodoTitle(request) === questionTitle) {
        if (isAnswered) return replyWithCompletedTodo(request);
        return createReply(callReport("blocked", "Commas or semicolons?"));
      }
      if (getTodoTitle(request) === docsTitle) return createReply(callWrite("FORMAT.md", "# Format\n"), callReport());
      const firstReply = {
        thinking: "The parser is a stub.",
        text: `It must keep ${UNTRUSTED_HTML} as it is.`,
        calls: [writeCall],
      };
      return [firstReply, pendingReply.reply][request.turn] ?? createReply(callReport());
    });
    let hub = await startHub(fixture);
    const browser = await openMobileBrowser();
    const { page, waitForText, tapLink, tapButton } = browser;

    await page.goto(hub.url);
    await page.getByRole("textbox").fill("AAAAA-AAAAA");
    await tapButton("Pair");
    await waitForText("invalid, already used or expired");
    await browser.checkLayout("pair");
    await page.goto(await createPairingLink(fixture));
    await waitForText("No runs yet");
    expect(page.url()).not.toContain("pair");

    const run = startRun(fixture, ["--jobs", "2", "--verify", "test -e parse.js", "--single-model"]);
    await waitForText(/Import CSV files\s+running/);
    await tapLink("Import CSV files");
    await tapLink(parserTitle);
    await waitForText("Now I will try it");
    await waitForText(`It must keep ${UNTRUSTED_HTML} as it is.`);
    await browser.checkLayout("transcript");
    await tapLink("Diff");
    await waitForText(`+  // ${UNTRUSTED_HTML}`);
    expect(await page.locator("body :is(img, script)").count()).toBe(0);
    await browser.checkLayout("diff");

    await hub.stop("SIGKILL");
    await waitForText("Connecting to the hub");
    hub = await startHub(fixture, hub.port);
    await page.getByText("Connecting to the hub").waitFor({ state: "detached" });
    await tapLink("Transcript");
    await browser.submitText("Keep empty fields", "Steer");
    await tapLink("Back");
    await waitForText(docsTitle);
    await tapButton("Pause");
    await run.waitForEvent({ type: "paused", isPaused: true });
    await browser.checkLayout("board");
    await tapButton("Resume");
    pendingReply.release();
    expect((await run.exited).exitCode).toBe(1);
    expect(server.requests.map(getLastMessage).filter((text) => text.includes("Keep empty fields"))).toHaveLength(1);

    await waitForText(/stuck[\s\S]*Commas or semicolons\?/);
    await browser.checkLayout("stuck");
    await tapLink(questionTitle);
    await browser.submitText("Semicolons", "Answer");
    await browser.checkLayout("answer");
    await tapButton("Resume run");
    await tapLink("Back");
    await waitForText(/finished[\s\S]*3 of 3 closed/);
    expect(listLandedIds(fixture)).toEqual(["a", "b", "c"].map(getTodoId));
    const journal = readJournal(`${findRunDirectory(fixture)}/journal.jsonl`);
    expect(journal.findLast(({ type }) => type === "landing").passed).toEqual(["test -e parse.js"]);
    await tapLink("Back");
    await waitForText("Conversations");
    await browser.checkLayout("runs");

    const [device] = JSON.parse((await fixture.runCli(["hub", "devices", "--json"])).stdout);
    expect(device.isConnected).toBe(true);
    await fixture.runCli(["hub", "revoke", device.id]);
    await waitForText("no longer paired");
    await page.reload();
    await waitForText("Pair this device");
    expect(await page.content()).not.toContain("CSV");
    expect(await page.title()).toBe("pi-swarm");
    expect(browser.errors).toEqual([]);
    expect([...browser.origins]).toEqual([hub.url]);
  });

  test("executes a resent steer command once, then kills, retries and stops", async () => {
    const fixture = createFixture();
    writeEpic(fixture, { a: { title: "First" }, b: { title: "Second" } });
    await fixture.startServer(hangUntilAborted);
    const run = startRun(fixture, ["--jobs", "2"]);
    await startHub(fixture);
    const browser = await openMobileBrowser();
    let sentSteerCount = 0;
    await browser.page.routeWebSocket(/./, (pageSocket) => {
      const hubSocket = pageSocket.connectToServer();
      pageSocket.onMessage((message) => {
        if (message.includes('"steer"')) sentSteerCount++;
        hubSocket.send(message);
      });
      hubSocket.onMessage((message) => {
        // Drop the first steer command's result and close the connection, so that the client resends the command.
        if (message.includes('"outcome"') && sentSteerCount === 1) pageSocket.close();
        else pageSocket.send(message);
      });
    });
    await browser.page.goto(await createPairingLink(fixture));
    await browser.tapLink("The epic");
    await browser.tapLink("First");
    await browser.submitText("Only once", "Steer");
    await browser.tapButton("Kill");
    await browser.waitForText("you killed it");
    await browser.tapButton("Retry");
    await run.waitForEvent({ type: "attempt_started", todo: getTodoId("a"), attempt: 2 });
    await browser.waitForText("Attempt 2 of 2");
    await browser.tapLink("Back");
    await browser.tapButton("Stop");
    expect((await run.exited).events.at(-1).outcome).toBe("stopped");
    expect(sentSteerCount).toBe(2);
    expect(run.filterEvents({ type: "steered" })).toHaveLength(1);
  });

  test("prompts a live Pi process that registers with the hub, and resumes a stored conversation", async () => {
    const fixture = createFixture();
    const { replies, requests } = await serveReplies(fixture);
    for (let index = 0; index < 70; index++)
      writeSession(fixture, `old${index}`, [`Tidy the tests, part ${index}`, "Done."]);
    writeSession(fixture, "unavailable-model", ["Ask an unavailable model", "Yes."], { model: "retired" });
    writeSession(fixture, "stored", ["Why is the build slow?", "It compiles everything twice."]);
    const pi = startRpc(fixture, buildExtensionArgs("hub"));
    await pi.sendPrompt("Plan the release");
    let hub = await startHub(fixture);
    const browser = await openMobileBrowser();
    const { page, waitForText, tapLink, tapButton } = browser;
    await page.goto(await createPairingLink(fixture));
    await tapLink("Conversations");
    await waitForText(/Plan the release\s+idle/);
    await browser.checkLayout("conversations");
    await tapButton("Show older (13)");
    await expect.poll(() => page.locator(".card").count()).toBe(73);

    await hub.stop();
    hub = await startHub(fixture, hub.port);
    await tapLink("Plan the release");
    replies.push(createPendingReply("First, the changelog").reply);
    await browser.submitText("What comes first?", "Send");
    await waitForText("First, the changelog");
    await browser.checkLayout("conversation");
    await tapButton("Interrupt");
    await expect.poll(() => pi.events.at(-1)).toMatchObject({ type: "agent_settled", aborted: true });

    await tapLink("Back");
    await page.getByRole("searchbox").fill("BUILD slow");
    await expect.poll(() => page.locator(".card").count()).toBe(1);
    await tapLink("Why is the build slow?");
    replies.push({ text: "Turn on the cache." });
    await browser.submitText("How do I fix it?", "Resume");
    await waitForText("Turn on the cache.");
    expect(requests.at(-1).messages.map(({ text }) => text)).toContain("It compiles everything twice.");
    await tapButton("Close");
    await waitForText("Closed. The conversation is kept.");
    expect(listFixtureProcesses(fixture)).toHaveLength(2);

    await tapLink("Back");
    await tapLink("Ask an unavailable model");
    await page.getByRole("textbox").fill("Still there?");
    await tapButton("Resume");
    await waitForText("Pi does not list scripted/retired");
    expect(await page.getByRole("textbox").inputValue()).toBe("Still there?");
    expect(getLastMessageText(requests.at(-1))).toBe("How do I fix it?");
    expect(browser.errors).toEqual([]);
  });
});
