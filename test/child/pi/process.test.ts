import { expect, onTestFinished, test } from "vitest";
import { Child, MAX_LINE_CHARS } from "../../../orchestrator/child/pi/process.ts";
import { Launcher } from "../../../orchestrator/process/launcher.ts";
import { getDefaultLimits } from "../../../orchestrator/process/limits.ts";

test("a line of MAX_LINE_CHARS is read, and a child that sends a longer line is killed", async () => {
  const launcher = await Launcher.open({ kind: "process", limits: getDefaultLimits(), processTagFile: undefined });
  onTestFinished(() => launcher[Symbol.asyncDispose]());
  const script = `process.stdin.on("data", (line) => {
    const { id, chars } = JSON.parse(line);
    console.log(JSON.stringify({ type: "response", id, success: true, data: "é€" }).padEnd(chars));
  })`;
  const argv = [process.execPath, "-e", script];
  const resourceGroup = await launcher.openResourceGroup("agent");
  const child = new Child({ argv, resourceGroup, cwd: "/", env: {}, extensions: [] });

  expect(await child.sendCommand("print", { chars: MAX_LINE_CHARS })).toBe("é€");
  await expect(child.sendCommand("print", { chars: 2 * MAX_LINE_CHARS })).rejects.toThrow(
    "it sent a line longer than 64MB",
  );
});
