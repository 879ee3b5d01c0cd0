/** Replaces Pi's `edit` tool with one that also accepts multiple files and patches, and renders its calls. */

import { type ExtensionAPI, renderDiff } from "@earendil-works/pi-coding-agent";
import { Text } from "@earendil-works/pi-tui";
import { editTool, getEditedPaths } from "../../orchestrator/edit/tool.ts";
import { formatList, sanitizeText } from "../../orchestrator/system/text.ts";
import { getMessageText } from "../shared/session-branch.ts";
import { renderToolCall } from "../shared/tool-call-renderer.ts";

export default function registerMultiEditExtension(pi: ExtensionAPI): void {
  pi.registerTool({
    ...editTool,
    // Pi's tool settings then determine whether `edit` is active, as they do for the built-in tool.
    defaultActive: false,
    // The built-in renderer previews the call with Pi's matching rules, and would show errors for valid calls.
    renderShell: "default",
    renderCall: (args, theme) => renderToolCall(theme, "edit", formatList([...new Set(getEditedPaths(args))])),
    renderResult({ content, details }, _options, theme, { isError }) {
      const text = sanitizeText(getMessageText({ content }));
      return new Text(`\n${isError ? theme.fg("error", text) : renderDiff(sanitizeText(details.diff))}`, 0, 0);
    },
  });
}
