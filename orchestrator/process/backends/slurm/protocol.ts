/** The protocol between the orchestrator and the node agent of a Slurm job: JSON lines on srun's stdin and stdout. */
import type { Readable } from "node:stream";
import split from "split2";
import * as z from "zod";
import { parseJson } from "../../../system/lines.ts";

/** The node agent sends a heartbeat at this interval, and the orchestrator replies to each. */
export const HEARTBEAT_INTERVAL_MS = 500;
/** A node agent that receives no message for this long shuts down, so that an abandoned job leaves no process. */
export const ORPHAN_TIMEOUT_MS = 45_000;

const StringList = z.array(z.string()).readonly();

export const NodeAgentCommand = z.discriminatedUnion("type", [
  z.object({ type: z.literal("heartbeat") }),
  z.object({ type: z.literal("inspect"), paths: StringList, urls: StringList }),
  z.object({
    type: z.literal("start"),
    treeId: z.number(),
    argv: StringList,
    cwd: z.string(),
    env: z.record(z.string(), z.string()),
    role: z.enum(["agent", "command"]),
  }),
  /** An undefined `data` closes stdin. */
  z.object({ type: z.literal("input"), treeId: z.number(), data: z.string().optional() }),
  z.object({ type: z.literal("kill"), treeId: z.number() }),
]);

/** The usage of one process tree. `cpuMs`, `ioBytes` and `oomKillCount` are cumulative since it started. */
const UsageSample = z.object({
  treeId: z.number(),
  cpuMs: z.number(),
  ioBytes: z.number(),
  memoryBytes: z.number(),
  oomKillCount: z.number(),
  processCount: z.number(),
});

const NodeInspection = z.object({
  type: z.literal("inspection"),
  jobId: z.string(),
  nodeName: z.string(),
  missingPaths: StringList,
  unreachableUrls: StringList,
  sandboxUnavailableReason: z.string().optional(),
});

export const NodeAgentMessage = z.discriminatedUnion("type", [
  NodeInspection,
  z.object({ type: z.literal("heartbeat"), samples: z.array(UsageSample) }),
  z.object({ type: z.literal("output"), treeId: z.number(), stream: z.enum(["stdout", "stderr"]), base64: z.string() }),
  /** Sent after all processes of the tree have exited and all output has been sent. */
  z.object({ type: z.literal("exit"), treeId: z.number(), exitCode: z.number().optional(), sample: UsageSample }),
]);

export type NodeAgentCommand = z.infer<typeof NodeAgentCommand>;
export type NodeAgentMessage = z.infer<typeof NodeAgentMessage>;
export type UsageSample = z.infer<typeof UsageSample>;
export type NodeInspection = z.infer<typeof NodeInspection>;

/** Ignores lines that do not match `schema`, because a cluster's prolog script may print to the same stream. */
export function readMessages<T>(stream: Readable, schema: z.ZodType<T>, onMessage: (message: T) => void): Readable {
  return stream.pipe(split("\n")).on("data", (line: string) => {
    const { data } = schema.safeParse(parseJson(line));
    if (data) onMessage(data);
  });
}
