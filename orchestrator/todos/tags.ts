/** The tags that change how a run executes a todo. */
import type { Todo } from "./todo.ts";

export function getRoleName({ tags }: Todo): string {
  return tags.flatMap((tag) => /^role:\s*(\S+)/i.exec(tag)?.[1] ?? [])[0] ?? "coder";
}

export function isResearch({ tags }: Todo): boolean {
  return tags.some((tag) => tag.toLowerCase() === "research");
}

/** The tags that the children of a planned or split todo inherit. */
export function getInheritedTags({ tags }: Todo): string[] {
  return tags.filter((tag) => /^(role:|research$)/i.test(tag));
}
