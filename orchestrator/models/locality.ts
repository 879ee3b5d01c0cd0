/** Classifies a model as local or remote from its URL and id alone, so that no request reaches a remote host. */
import { BlockList, isIP } from "node:net";
import type { Model } from "./model.ts";

const LOOPBACK_NETWORKS = createSubnetList("127.0.0.0/8 0.0.0.0/32 ::1/128 ::/128");
/** Tailscale assigns peer addresses from 100.64.0.0/10. */
const PRIVATE_NETWORKS = createSubnetList(
  "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 169.254.0.0/16 100.64.0.0/10 fc00::/7 fe80::/10",
);
const PRIVATE_HOSTNAME = /^[^.]+$|\.(local|localdomain|lan|home|internal|home\.arpa|ts\.net)$/;
/** A local Ollama server forwards requests for these models to Ollama's cloud. */
const RELAYED_MODEL = /:(.+-)?cloud$/i;

/** True for a loopback or private address. The server may still relay the model: a probe then reports kind "remote". */
export function isLocalModel({ id, baseUrl }: Pick<Model, "id" | "baseUrl">): boolean {
  const host = getHostname(baseUrl);
  if (RELAYED_MODEL.test(id)) return false;
  return isLoopbackUrl(baseUrl) || (isIP(host) ? containsAddress(PRIVATE_NETWORKS, host) : PRIVATE_HOSTNAME.test(host));
}

export function isLoopbackUrl(baseUrl: string): boolean {
  const host = getHostname(baseUrl);
  return isIP(host) ? containsAddress(LOOPBACK_NETWORKS, host) : /(^|\.)localhost$/.test(host);
}

function getHostname(baseUrl: string): string {
  return URL.parse(baseUrl)?.hostname.replace(/^\[|\]$|\.$/g, "") ?? "";
}

function containsAddress(list: BlockList, address: string): boolean {
  return list.check(address, getAddressFamily(address));
}

/** `cidrRanges` is a space-separated list. */
function createSubnetList(cidrRanges: string): BlockList {
  const list = new BlockList();
  for (const [address = "", prefixLength] of cidrRanges.split(" ").map((range) => range.split("/"))) {
    list.addSubnet(address, Number(prefixLength), getAddressFamily(address));
  }
  return list;
}

function getAddressFamily(address: string): "ipv4" | "ipv6" {
  return isIP(address) === 6 ? "ipv6" : "ipv4";
}
