import * as fs from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { collectGarbage } from "../../orchestrator/todos/garbage.ts";
import { TodoStore } from "../../orchestrator/todos/store.ts";
import { createFixture } from "../support/fixtures.ts";
import { createStore } from "./support.ts";

const EPIC_FILES = {
  "e1.md": { title: "Epic" },
  "a1.md": { parent: "e1" },
  "a2.md": { parent: "e1", depends_on: ["a1"] },
};
const readStatuses = (store) => Object.fromEntries(store.load().graph.all.map(({ id, status }) => [id, status]));

test("open selects the nearest directory that contains todos, or else the repository root", () => {
  const { repo } = createFixture({
    "app/src/a.js": "",
    "lib/src/b.js": "",
    "lib/.pi/todos/a1.md": "{}",
    "app/.pi/todos/.keep": "",
  });
  expect(TodoStore.open(join(repo, "app/src")).dir).toBe(join(repo, ".pi/todos"));
  expect(TodoStore.open(join(repo, "lib/src")).dir).toBe(join(repo, "lib/.pi/todos"));
});

test("open resolves PI_TODO_PATH against the working directory", () => {
  const { repo } = createFixture({ "app/a.js": "" });
  vi.stubEnv("PI_TODO_PATH", "tasks");
  onTestFinished(() => vi.unstubAllEnvs());
  expect(TodoStore.open(join(repo, "app")).dir).toBe(join(repo, "app/tasks"));
});

test("load reports a file in the path of the todo directory", () => {
  expect(() => TodoStore.open(createFixture({ ".pi": "" }).repo).load()).toThrow("a component of that path is a file");
});

test("resolve accepts a unique prefix, and rejects ambiguous, unknown and malformed ids", () => {
  const store = createStore(EPIC_FILES);
  expect(store.resolve(" #todo-E ").id).toBe("e1");
  expect(() => store.resolve("a")).toThrow('"a" could be TODO-a1, TODO-a2');
  expect(() => store.resolve("b")).toThrow("There is no TODO-b.");
  expect(() => store.resolve("../e1")).toThrow("is not a todo id");
});

test("load returns the cached graph until a file changes, and detects an immediate same-size edit", () => {
  const store = createStore(EPIC_FILES);
  const { graph } = store.load();
  expect(store.load().graph).toBe(graph);
  for (const title of ["One", "Two", "Six"]) {
    fs.writeFileSync(join(store.dir, "e1.md"), JSON.stringify({ title }));
    expect(store.resolve("e1").title).toBe(title);
  }
  expect(store.resolve("a1")).toBe(graph.get("a1"));
  fs.rmSync(join(store.dir, "a2.md"));
  expect(store.load().graph.get("a2")).toBeUndefined();
});

test("watch reports a change, even if load has already read it", async () => {
  const store = createStore(EPIC_FILES);
  store.load();
  const changed = Promise.withResolvers();
  onTestFinished(store.watch(() => changed.resolve(store.resolve("a1").body)));
  await new TodoStore(store.dir).appendNote("a1", "Note");
  store.load();
  expect(await changed.promise).toBe("Note");
});

test("a batch links by key and by id, and keeps its order", async () => {
  const store = createStore(EPIC_FILES);
  const [first, second] = await store.createAll([
    { key: "x", title: "First", parent: "TODO-e1", dependsOn: ["a1", "a1", "a2"] },
    { key: "a1", title: "Second" },
  ]);
  expect(first).toMatchObject({
    id: expect.stringMatching(/^[0-9a-f]{8}$/),
    parent: "e1",
    dependsOn: [second.id, "a2"],
  });
  expect(store.load().graph.all.slice(3)).toEqual([first, second]);
});

test.each([
  [{ dependsOn: ["y"] }, '"x" depends on "y", which depends on "x"'],
  [{ dependsOn: ["e"] }, '"x" links to "e", which is neither a key nor the id of a todo'],
  [{ parent: "e1", dependsOn: ["e1"] }, "cycle"],
  [{ key: "y" }, 'Two todos have the key "y"'],
  [{ title: " " }, "needs a title"],
  [{ body: "x".repeat(1 << 20) }, "limit of 1 MiB"],
])("an invalid batch writes nothing: %#", async (fields, message) => {
  const store = createStore(EPIC_FILES);
  const drafts = [
    { key: "x", title: "X", ...fields },
    { key: "y", title: "Y", dependsOn: ["x"] },
  ];
  await expect(store.createAll(drafts)).rejects.toThrow(message);
  expect(store.load().graph.all).toHaveLength(3);
});

test("a batch that exceeds MAX_TODOS is rejected", async () => {
  await expect(createStore().createAll(Array(50_001).fill({ title: "a" }))).rejects.toThrow(
    "the limit is 50,000 todos",
  );
});

test("after a crash, a committed batch is completed and an uncommitted one is discarded", async () => {
  const store = createStore({ "b1.md": {} });
  for (const [directory, name] of [
    ["batch", "b2.md"],
    ["draft", "c1.md"],
  ]) {
    fs.mkdirSync(join(store.dir, ".store", directory), { recursive: true });
    fs.writeFileSync(join(store.dir, ".store", directory, name), "{}");
  }
  expect(Object.keys(readStatuses(store))).toEqual(["b1", "b2"]);
  const { id } = await store.create({ title: "Next" });
  expect(new Set(Object.keys(readStatuses(store)))).toEqual(new Set(["b1", "b2", id]));
});

test("only added links are validated, so that an invalid graph can be repaired", async () => {
  const store = createStore({ ...EPIC_FILES, "b1.md": { depends_on: ["b2", "ff"] }, "b2.md": { depends_on: ["b1"] } });
  await expect(store.update("a1", { dependsOn: ["a2"] })).rejects.toThrow("cycle");
  await expect(store.update("a1", { parent: "a1" })).rejects.toThrow("cycle");
  await expect(store.update("a1", { parent: "ff" })).rejects.toThrow("There is no TODO-ff");
  expect((await store.update("b1", { dependsOn: ["ff"] })).dependsOn).toEqual(["ff"]);
  expect((await store.update("a1", { parent: "" })).parent).toBeUndefined();
});

test("a claim is idempotent, and excludes other sessions unless forced", async () => {
  const store = createStore(EPIC_FILES);
  await store.claim("a1", "one");
  await store.claim("a1", "one");
  await expect(store.claim("a1", "two")).rejects.toThrow("claimed by session one");
  expect((await store.claim("a1", "two", { force: true })).claimedBy).toBe("two");
});

test("only the claiming session can release a claim", async () => {
  const store = createStore(EPIC_FILES);
  await store.claim("a1", "one");
  await expect(store.release("a1", "two")).rejects.toThrow("claimed by session one");
  expect(await store.release("a1", "one", { note: "Failed" })).toMatchObject({ claimedBy: undefined, body: "Failed" });
});

test("close appends its note, releases the claim and is idempotent", async () => {
  const store = createStore(EPIC_FILES);
  await store.appendNote("a1", "Failed");
  await store.claim("a1", "one");
  const closed = await store.close("a1", { note: "Landed\n" });
  expect(closed).toMatchObject({ claimedBy: undefined, body: "Failed\n\nLanded", closedAt: expect.any(String) });
  expect(await store.close("a1", { note: "Landed\n" })).toEqual(closed);
});

test("a closed todo cannot be claimed", async () => {
  const store = createStore(EPIC_FILES);
  await store.close("a1");
  await expect(store.claim("a1", "two", { force: true })).rejects.toThrow("is closed");
});

test("a parent cannot be closed while it has an open child, including one from another writer", async () => {
  const store = createStore(EPIC_FILES);
  await store.close("a1");
  await expect(store.update("e1", { status: "Done" })).rejects.toThrow("has open children: TODO-a2");
  await store.close("a2");
  const addedChild = await new TodoStore(store.dir).create({ title: "Added", parent: "e1" });
  await expect(store.close("e1")).rejects.toThrow(addedChild.id);
  await store.delete(addedChild.id);
  expect((await store.close("e1")).status).toBe("closed");
});

test("reopening a todo reopens its ancestors", async () => {
  const store = createStore(EPIC_FILES);
  for (const id of ["a1", "a2", "e1"]) await store.close(id);
  await store.reopen("a2");
  expect(readStatuses(store)).toEqual({ e1: "open", a1: "closed", a2: "open" });
});

test("creating a todo reopens its ancestors", async () => {
  const store = createStore(EPIC_FILES);
  for (const id of ["a1", "a2", "e1"]) await store.close(id);
  await store.create({ title: "Added", parent: "a1" });
  expect(readStatuses(store)).toMatchObject({ e1: "open", a1: "open", a2: "closed" });
});

test("a parent cannot be closed while a child's file is invalid", async () => {
  const store = createStore({ "e1.md": {}, "a1.md": '{"parent": "TODO-e1" oops' });
  await expect(store.close("e1")).rejects.toThrow("may have an open child");
});

test("delete leaves no dangling link", async () => {
  const store = createStore(EPIC_FILES);
  await expect(store.delete("a1")).rejects.toThrow("a dependency of TODO-a2");
  await expect(store.delete("e1")).rejects.toThrow("TODO-a1, TODO-a2");
  await store.delete("a2");
  await expect(store.appendNote("a2", "x")).rejects.toThrow("There is no TODO-a2");
});

test("a rewrite keeps a file's mode and its symbolic link", async () => {
  const store = createStore({ "real.txt": "{}" });
  fs.chmodSync(join(store.dir, "real.txt"), 0o600);
  fs.symlinkSync("real.txt", join(store.dir, "a1.md"));
  await store.close("a1");
  expect(fs.readFileSync(join(store.dir, "real.txt"), "utf8")).toContain("closed");
  expect(fs.statSync(join(store.dir, "a1.md")).mode & 0o777).toBe(0o600);
});

const EXPIRED_TODO = { status: "closed", created_at: "2020-01-01", closed_at: "2020-01-02" };

test("collectGarbage deletes only expired, unreferenced todos", async () => {
  const garbageFiles = {
    "01.md": EXPIRED_TODO,
    "02.md": { ...EXPIRED_TODO, parent: "01" },
    "03.md": { status: "done" },
  };
  const retainedFiles = {
    "a1.md": { ...EXPIRED_TODO, closed_at: new Date().toISOString() },
    "a2.md": { ...EXPIRED_TODO, closed_at: undefined },
    "b1.md": {},
    "b2.md": { ...EXPIRED_TODO, parent: "b1", depends_on: ["b3"] },
    "b3.md": EXPIRED_TODO,
    "c1.md": '{"depends_on": ["C2"',
    "c2.md": EXPIRED_TODO,
    "d1.md": { ...EXPIRED_TODO, source: "beads:x" },
  };
  const store = createStore({ ...garbageFiles, ...retainedFiles });
  fs.utimesSync(join(store.dir, "03.md"), 1, 1);
  await collectGarbage(store);
  expect(fs.readdirSync(store.dir).sort()).toEqual([".store", ...Object.keys(retainedFiles)]);
});

test.each([
  [{ gc: false }, 0],
  [{ gcDays: 99_999 }, 0],
  [{ gc: true, gcDays: 7 }, 1],
])("with settings %j, collectGarbage deletes %i todos", async (settings, expectedCount) => {
  const store = createStore({ "01.md": EXPIRED_TODO, "settings.json": settings });
  expect(await collectGarbage(store)).toHaveLength(expectedCount);
});

test("collectGarbage rejects an unknown settings key, and deletes nothing", async () => {
  const store = createStore({ "01.md": EXPIRED_TODO, "settings.json": { gcdays: 99_999 } });
  await expect(collectGarbage(store)).rejects.toThrow("gcdays");
  expect(store.load().graph.all).toHaveLength(1);
});
