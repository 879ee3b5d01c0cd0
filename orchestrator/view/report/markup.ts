/** An HTML template tag that escapes every interpolated value, except for `Markup` instances. */
import { sanitizeText } from "../../system/text.ts";

export class Markup {
  readonly source: string;

  constructor(source: string) {
    this.source = source;
  }
}

type TemplateValue = Markup | string | number | false | undefined | readonly TemplateValue[];

export function html(strings: TemplateStringsArray, ...values: TemplateValue[]): Markup {
  return new Markup(String.raw({ raw: strings }, ...values.map(serializeTemplateValue)));
}

function serializeTemplateValue(value: TemplateValue): string {
  if (value instanceof Markup) return value.source;
  if (Array.isArray(value)) return value.map(serializeTemplateValue).join("");
  if (value === false || value === undefined) return "";
  return sanitizeText(String(value)).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
