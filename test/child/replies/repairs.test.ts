import { expect, test } from "vitest";
import { repairReply } from "../../../orchestrator/child/replies/repairs.ts";

const WRITE = { name: "write", arguments: { path: "a.txt", content: "x\ny" } };
const WRITE_JSON = JSON.stringify(WRITE);
const ARGUMENTS_JSON = JSON.stringify(WRITE.arguments);

function listRepairedCalls(parts, { blockTargets, stopReason = "stop" } = {}) {
  const content = [parts].flat().map((part) => (typeof part === "string" ? { type: "text", text: part } : part));
  const reply = repairReply({ content, stopReason }, { toolNames: ["write", "edit", "read", "report"], blockTargets });
  return reply.content.flatMap((part) =>
    part.type === "toolCall" ? { name: part.name, arguments: part.arguments } : [],
  );
}

const createCall = (name, args) => ({ type: "toolCall", id: "1", name, arguments: args });

test.each(
  Object.entries({
    Hermes: `I will write it.\n<tool_call>\n${WRITE_JSON}\n</tool_call>`,
    "Hermes with a raw line break": `<tool_call>${WRITE_JSON.replace("\\n", "\n")}</tool_call>`,
    "Qwen3-Coder":
      "<tool_call>\n<function=write>\n<parameter=path>\na.txt\n</parameter>\n<parameter=content>\nx\ny\n</parameter>\n</function>\n</tool_call>",
    invoke:
      '<invoke name="write"><parameter name="path">a.txt</parameter><parameter name="content">x\ny</parameter></invoke>',
    GLM: "<tool_call>write\n<arg_key>path</arg_key><arg_value>a.txt</arg_value><arg_key>content</arg_key><arg_value>x\ny</arg_value></tool_call>",
    "Mistral list": `[TOOL_CALLS] [${WRITE_JSON}]`,
    "Mistral ARGS": `[TOOL_CALLS]write[ARGS]${ARGUMENTS_JSON}`,
    "Llama function tag": `<function=write>${ARGUMENTS_JSON}</function>`,
    "gpt-oss": `<|channel|>commentary to=functions.write <|constrain|>json<|message|>${ARGUMENTS_JSON}<|call|>`,
    "bare JSON": WRITE_JSON.replace("arguments", "parameters"),
    "fenced JSON": `\`\`\`json\n${WRITE_JSON}\n\`\`\``,
  }),
)("a call in the text is converted: %s", (_syntax, text) => {
  expect(listRepairedCalls(text)).toEqual([WRITE]);
});

test.each(
  Object.entries({
    "in a fenced block": `Calls look like this:\n\`\`\`\n<tool_call>${WRITE_JSON}</tool_call>\n\`\`\`\nDone.`,
    "in inline code": `Use \`<tool_call>${WRITE_JSON}</tool_call>\` for that.`,
    "in inline thinking": `<think><tool_call>${WRITE_JSON}</tool_call></think>No.`,
    "in thinking that text follows": [{ type: "thinking", thinking: `<tool_call>${WRITE_JSON}</tool_call>` }, "No."],
    "in thinking whose opening tag the template supplied": `Maybe <tool_call>${WRITE_JSON}</tool_call> no.</think>No.`,
    "before a call that is truncated": `<tool_call>${WRITE_JSON}</tool_call><tool_call>{"name"`,
    truncated: `<tool_call>${WRITE_JSON.slice(0, -5)}`,
    "inside a call that is truncated": `<function=write><parameter=content><tool_call>${WRITE_JSON}</tool_call>`,
    "of an unknown tool": '<tool_call>{"name": "is_prime", "arguments": {"n": 7}}</tool_call>',
  }),
)("a call in the text is not converted: %s", (_name, parts) => {
  expect(listRepairedCalls(parts)).toEqual([]);
});

test("a call quoted in an argument, or in the thinking of a reply that has a call, is not converted", () => {
  const outerCall = { name: "write", arguments: { path: "doc.md", content: `<tool_call>${WRITE_JSON}</tool_call>` } };
  expect(listRepairedCalls(`<tool_call>${JSON.stringify(outerCall)}</tool_call>`)).toEqual([outerCall]);
  const thinking = { type: "thinking", thinking: `<tool_call>${WRITE_JSON}</tool_call>` };
  expect(listRepairedCalls([thinking, createCall("read", { path: "a" })])).toEqual([
    { name: "read", arguments: { path: "a" } },
  ]);
  expect(listRepairedCalls(thinking)).toEqual([WRITE]);
});

test.each([
  ["a path in the info string", "```python b.py\nx = 1\n```", ["b.py"]],
  ["a path above the block", "**`src/b.py`**:\n\n```python\nx = 1\n```", ["src/b.py"]],
  ["a path in the first comment", "```python\n# b.py\nx = 1\n```", ["b.py"]],
  ["a target's base name", "a.py\n```python\nx = 1\n```", ["src/a.py"]],
  ["no path", "Here it is:\n```py\nx = 1\n```\nUse it like this:\n```python\nprint(x)\n```", ["src/a.py"]],
  ["no closing fence", "```python\nx = 1", ["src/a.py"]],
  ["a numbered list", "1. Change it:\n   ```python\n   x = 1\n   ```", ["src/a.py"]],
  ["old code first", "Old:\n```python\nx = 0\n```\nNew:\n```python\nx = 1\n```", ["src/a.py"]],
  ["a command below a path", "**package.json**\n```bash\nnpm i x\n```", []],
  ["a shell command", "```bash\nrm -rf .\n```", []],
])("the target file of a code block is determined: %s", (_name, text, paths) => {
  expect(listRepairedCalls(text, { blockTargets: ["src/a.py"] })).toEqual(
    paths.map((path) => ({ name: "edit", arguments: { path, code: "x = 1\n" } })),
  );
});

test("a code block is not converted if the reply is truncated, or blockTargets is undefined", () => {
  expect(listRepairedCalls("```python\nx = 1", { blockTargets: ["a.py"], stopReason: "length" })).toEqual([]);
  expect(listRepairedCalls("a.py\n```python\nx = 1\n```")).toEqual([]);
});
