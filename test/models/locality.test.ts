import { expect, test } from "vitest";
import { isLocalModel } from "../../orchestrator/models/locality.ts";

const isLocalHost = (host, id = "m") => isLocalModel({ id, baseUrl: `http://${host}:8080/v1` });

test.each([
  "localhost",
  "127.0.0.1",
  "[::1]",
  "192.168.1.9",
  "172.31.0.1",
  "100.101.1.2",
  "[fd00::1]",
  "gpu-box",
  "Mac.local",
])("%s is local", (host) => expect(isLocalHost(host)).toBe(true));

test.each(["api.example.com", "localhost.example.com", "10.0.0.1.example.com", "172.32.0.1", "[2001:db8::1]", ""])(
  "%j is remote",
  (host) => expect(isLocalHost(host)).toBe(false),
);

test.each([
  ["big:cloud", false],
  ["big:480b-CLOUD", false],
  ["cloud-coder:7b", true],
])("only Ollama's cloud tag makes a model on localhost remote (%s)", (id, isLocal) => {
  expect(isLocalHost("localhost", id)).toBe(isLocal);
});
