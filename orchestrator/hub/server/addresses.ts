/** Selects the addresses that the hub listens on, and validates the Host and Origin headers of requests. */
import type { IncomingHttpHeaders } from "node:http";
import { isIPv6 } from "node:net";
import { hostname, type NetworkInterfaceInfo } from "node:os";

export type NetworkInterfaceMap = NodeJS.Dict<readonly Pick<NetworkInterfaceInfo, "address">[]>;

export const LOOPBACK_ADDRESS = "127.0.0.1";

/** 100.64.0.0/10 and fd7a:115c:a1e0::/48. */
const CGNAT_IPV4_PATTERN = /^100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7])\./;
const TAILSCALE_IPV6_PATTERN = /^fd7a:115c:a1e0:/i;

/**
 * Returns the addresses of Tailscale's interface, IPv4 first. Carriers, hotels and other VPNs also assign
 * 100.64.0.0/10, so the interface is identified by its name on Linux, and by its IPv6 prefix on macOS, where it is a
 * generic utun.
 */
export function getTailscaleAddresses(interfaces: NetworkInterfaceMap): string[] {
  return Object.entries(interfaces)
    .flatMap(([name, entries = []]) => {
      const addresses = entries.map(({ address }) => address);
      const hasPrefix = addresses.some((address) => TAILSCALE_IPV6_PATTERN.test(address));
      return /^tailscale\d*$/.test(name) || (/^(u?tun|ts)/.test(name) && hasPrefix) ? addresses : [];
    })
    .filter((address) => CGNAT_IPV4_PATTERN.test(address) || TAILSCALE_IPV6_PATTERN.test(address))
    .sort((a, b) => Number(isIPv6(a)) - Number(isIPv6(b)));
}

export function formatHttpUrl(address: string, port: number): string {
  return `http://${isIPv6(address) ? `[${address}]` : address}:${port}`;
}

/** Rejects unknown host names, to prevent DNS rebinding. The port is ignored, because tunnels change it. */
export function isAllowedHost({ host }: IncomingHttpHeaders, addresses: readonly string[]): boolean {
  const name = URL.parse(`http://${host ?? ""}`)?.hostname.replace(/^\[|\]$/g, "") ?? "";
  const machineName = hostname().toLowerCase().split(".")[0];
  return [...addresses, "localhost", machineName].includes(name) || name.endsWith(".ts.net");
}

/** Browsers do not apply the same-origin policy to WebSockets, so the server must check the Origin header. */
export function isSameOrigin({ host, origin }: IncomingHttpHeaders): boolean {
  return origin === `http://${host}` || origin === `https://${host}`;
}
