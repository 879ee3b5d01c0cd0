/** Preact hooks for view subscriptions and the current time. */
import { useEffect, useState } from "preact/hooks";
import { MAX_VIEW_ROWS, type View, type ViewsByName } from "../protocol/messages.ts";
import type { ViewTarget } from "../protocol/schemas.ts";
import { connection } from "./connection.ts";

export interface ViewSubscription<ViewType extends View = View> {
  readonly view: ViewType | undefined;
  readonly errorMessage: string | undefined;
  loadMoreRows(): void;
}

type WithoutLimit<Target> = Target extends unknown ? Omit<Target, "limit"> : never;

const INITIAL_ROW_LIMIT = 60;

/**
 * Subscribes to `target`. The previous view is kept until the next arrives, to avoid flicker on search or reconnection.
 */
export function useView<Name extends keyof ViewsByName>(
  target: WithoutLimit<ViewTarget> & { view: Name },
): ViewSubscription<ViewsByName[Name]> {
  const [limit, setLimit] = useState(INITIAL_ROW_LIMIT);
  const [{ view, errorMessage }, setState] = useState<{ view?: View; errorMessage?: string }>({});
  const serializedTarget = JSON.stringify({ ...target, limit });
  useEffect(() => {
    connection.watchView({
      target: JSON.parse(serializedTarget),
      onView: (newView) => setState({ view: newView }),
      onFailure: (message) => setState({ errorMessage: message }),
    });
  }, [serializedTarget]);
  return {
    view: view as ViewsByName[Name] | undefined,
    errorMessage,
    loadMoreRows: () => setLimit(Math.min(4 * limit, MAX_VIEW_ROWS)),
  };
}

export function useCurrentTime(intervalMs: number): number {
  const [, setNow] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), intervalMs);
    return () => clearInterval(timer);
  }, [intervalMs]);
  return Date.now();
}
