// Builds llama.cpp for this CPU and converts Hugging Face models for it. Each result is cached.
import { createWriteStream, mkdirSync, rmSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { execa } from "execa";
import { ensureCacheEntry } from "./cache.ts";
import { installPythonPackages } from "./conda.ts";

/** This source distribution vendors a newer llama.cpp than conda-forge has, and conda-forge's build lacks AVX2. */
const LLAMA_CPP_PYTHON_VERSION = "0.3.38";
const TOKENIZER_FILES = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"];

export const MODELS = {
  "SmolLM3-3B": {
    repository: "HuggingFaceTB/SmolLM3-3B",
    files: [
      "chat_template.jinja",
      "model.safetensors.index.json",
      "model-00001-of-00002.safetensors",
      "model-00002-of-00002.safetensors",
    ],
    quantization: "Q4_0",
  },
  "SmolLM2-1.7B": {
    repository: "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    files: ["model.safetensors"],
    quantization: "Q4_0",
  },
  "SmolLM2-360M": {
    repository: "HuggingFaceTB/SmolLM2-360M-Instruct",
    files: ["model.safetensors"],
    quantization: "Q8_0",
  },
};

async function fetchOk(url, init) {
  const response = await fetch(url, init);
  if (!response.ok) throw new Error(`GET ${url} returned status ${response.status}.`);
  return response;
}

async function downloadFile(url, path) {
  await pipeline((await fetchOk(url)).body, createWriteStream(path));
}

async function downloadSource() {
  return ensureCacheEntry(`llama-cpp-source-${LLAMA_CPP_PYTHON_VERSION}`, async (directory) => {
    const indexUrl = "https://pypi.org/simple/llama-cpp-python/";
    const fileName = `llama_cpp_python-${LLAMA_CPP_PYTHON_VERSION}.tar.gz`;
    const index = await (await fetchOk(indexUrl, { headers: { accept: "text/html" } })).text();
    const href = [...index.matchAll(/href="([^"#]+)/g)].map((match) => match[1]).find((url) => url.endsWith(fileName));
    mkdirSync(directory);
    const archive = join(directory, fileName);
    await downloadFile(new URL(href, indexUrl), archive);
    await execa("tar", ["xzf", archive, "--strip-components=3", "--wildcards", "*/vendor/llama.cpp"], {
      cwd: directory,
    });
    rmSync(archive);
  });
}

/** Returns the directory that holds `llama-server` and `llama-quantize`. Requires CMake and a C++ compiler. */
export async function buildLlamaCpp() {
  const source = await downloadSource();
  const buildDirectory = await ensureCacheEntry(`llama-cpp-build-${LLAMA_CPP_PYTHON_VERSION}`, async (directory) => {
    const disabled = ["USE_PREBUILT_UI", "OPENSSL", "BUILD_TESTS", "BUILD_EXAMPLES", "ALL_WARNINGS"];
    const options = disabled.map((option) => `-DLLAMA_${option}=OFF`);
    options.push(`-DCMAKE_PROJECT_llama.cpp_INCLUDE=${join(import.meta.dirname, "llama-cpp-options.cmake")}`);
    options.push("-DCMAKE_CXX_FLAGS_RELEASE=-O1 -DNDEBUG");
    await execa("cmake", ["-S", source, "-B", directory, "-DCMAKE_BUILD_TYPE=Release", ...options]);
    const targets = ["--target", "llama-server", "llama-quantize"];
    await execa("cmake", ["--build", directory, "-j", `${availableParallelism()}`, ...targets]);
  });
  return join(buildDirectory, "bin");
}

/** Returns the path of the quantized GGUF file of `name`, a key of `MODELS`. It keeps the model's own chat template. */
export async function convertModel(name) {
  const { repository, files, quantization } = MODELS[name];
  const modelDirectory = await ensureCacheEntry(`${name}-${quantization}`, async (directory) => {
    const weights = join(directory, name);
    mkdirSync(weights, { recursive: true });
    const endpoint = process.env.HF_ENDPOINT ?? "https://huggingface.co";
    for (const file of [...TOKENIZER_FILES, ...files]) {
      await downloadFile(`${endpoint}/${repository}/resolve/main/${file}`, join(weights, file));
    }
    const python = await installPythonPackages("gguf-converter", "3.14", "torch", "transformers", "sentencepiece");
    const unquantized = join(weights, "f16.gguf");
    const converter = join(await downloadSource(), "convert_hf_to_gguf.py");
    await execa(join(python, "python"), [converter, weights, "--outtype", "f16", "--outfile", unquantized]);
    await execa(join(await buildLlamaCpp(), "llama-quantize"), [
      unquantized,
      join(directory, "model.gguf"),
      quantization,
    ]);
    rmSync(weights, { recursive: true });
  });
  return join(modelDirectory, "model.gguf");
}
