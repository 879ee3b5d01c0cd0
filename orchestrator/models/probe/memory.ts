/** Reads the amount of memory that this machine has for model weights. */
import { readdirSync, readFileSync } from "node:fs";
import { totalmem } from "node:os";
import { ignoreMissing } from "../../system/errors.ts";

/** The fraction of memory that remains for weights after the KV cache and, on a Mac, the operating system. */
const WEIGHTS_MEMORY_RATIO = 0.75;

/** Returns the maximum size of weights that run at full speed. */
export async function readModelCapacityBytes(): Promise<number> {
  return WEIGHTS_MEMORY_RATIO * ((await readGpuMemoryBytes()) || totalmem());
}

/** Returns the total memory of NVIDIA and AMD GPUs. Zero with unified memory, as on a Mac. */
async function readGpuMemoryBytes(): Promise<number> {
  const { execa } = await import("execa");
  const query = ["--query-gpu=memory.total", "--format=csv,noheader,nounits"];
  const { stdout = "" } = await execa("nvidia-smi", query, { reject: false, timeout: 5000 });
  const nvidiaSizes = stdout.split("\n").map((mebibytes) => Number(mebibytes) * 2 ** 20);
  const amdSizes = (ignoreMissing(() => readdirSync("/sys/class/drm")) ?? [])
    .filter((name) => /^card\d+$/.test(name))
    .map((card) =>
      Number(ignoreMissing(() => readFileSync(`/sys/class/drm/${card}/device/mem_info_vram_total`, "utf8"))),
    );
  // An integrated GPU reports a small dedicated size, and uses system memory for the rest.
  return [...nvidiaSizes, ...amdSizes].filter((size) => size > 2 * 2 ** 30).reduce((sum, size) => sum + size, 0);
}

/** Whether `sizeBytes` exceeds the sum of system memory and GPU memory. */
export async function exceedsTotalMemory(sizeBytes: number): Promise<boolean> {
  return sizeBytes > totalmem() && sizeBytes > totalmem() + (await readGpuMemoryBytes());
}
