/** Components shared by the screens. All text is rendered as text nodes, never as HTML. */
import type { ComponentChildren, JSX } from "preact";
import prettyMs from "pretty-ms";
import type { RunRow } from "../protocol/messages.ts";
import { connection } from "./connection.ts";
import { Toast } from "./controls.tsx";
import { useCurrentTime, type ViewSubscription } from "./hooks.ts";

interface ScreenLayoutProps {
  readonly title: string | undefined;
  readonly subtitle?: string;
  readonly backHref?: string;
  readonly status?: string;
  readonly tabs?: readonly (readonly [name: string, href: string])[];
  readonly subscription: ViewSubscription;
  readonly footer?: ComponentChildren;
  readonly children: ComponentChildren;
}

const MINUTE_MS = 60_000;

export function ScreenLayout({
  title,
  subtitle,
  backHref,
  status,
  tabs,
  subscription,
  footer,
  children,
}: ScreenLayoutProps): JSX.Element {
  return (
    <>
      <header>
        <div class="title-bar">
          {backHref && (
            <a class="back" href={backHref} aria-label="Back">
              ‹
            </a>
          )}
          <div class="titles">
            <h1>{title}</h1>
            <p>{subtitle}</p>
          </div>
          {status && <StatusBadge status={status} />}
        </div>
        {tabs && (
          <nav>
            {tabs.map(([name, href]) => (
              <a key={name} href={href} aria-current={href === (location.hash || "#/") ? "page" : undefined}>
                {name}
              </a>
            ))}
          </nav>
        )}
        {connection.state !== "online" && <p class="offline">Connecting to the hub…</p>}
      </header>
      <main>{subscription.errorMessage ? <p class="empty">{subscription.errorMessage}</p> : children}</main>
      <footer>
        <Toast />
        {footer && <div class="controls">{footer}</div>}
      </footer>
    </>
  );
}

export function StatusBadge({ status }: { readonly status: string }): JSX.Element {
  return <span class={`badge ${status}`}>{status}</span>;
}

export function ProgressBar({ run }: { readonly run: RunRow }): JSX.Element {
  return <progress value={run.closed} max={run.total || 1} />;
}

export function LoadMoreButton({
  subscription,
  label,
}: {
  readonly subscription: ViewSubscription;
  readonly label: string;
}): JSX.Element | null {
  const remainingCount = subscription.view?.more;
  return remainingCount ? (
    <button type="button" class="load-more" onClick={subscription.loadMoreRows}>
      Show {label} ({remainingCount.toLocaleString("en")})
    </button>
  ) : null;
}

/** The time since `timestamp`, such as "5m". At least 1 s, because the client's clock may be behind the hub's. */
export function ElapsedTime({ timestamp }: { readonly timestamp: number }): JSX.Element {
  const refreshIntervalMs = Date.now() - timestamp < MINUTE_MS ? 1000 : MINUTE_MS / 2;
  const ageMs = Math.max(1000, useCurrentTime(refreshIntervalMs) - timestamp);
  return <time>{prettyMs(ageMs, { compact: true })}</time>;
}
