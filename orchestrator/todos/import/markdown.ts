/** Annotates each line of a Markdown file with the block structure that the `marked` lexer finds. */
import { stripVTControlCharacters } from "node:util";
import { Lexer, type Token, Tokenizer, type Tokens } from "marked";

export interface MarkdownLine {
  /** 1-based. */
  readonly lineNumber: number;
  /** In columns. */
  readonly indent: number;
  /** Without leading and trailing whitespace. */
  readonly text: string;
  /** Whether the line starts a block. False for plain text that directly follows another line of text. */
  readonly isBlockStart: boolean;
  /** Whether the line is part of a fenced code block or a multi-line HTML comment. */
  readonly isLiteral: boolean;
  /** The text after the leading `#` characters, if the line is a heading. */
  readonly heading: string | undefined;
}

const TAB_COLUMNS = 4;

/** Disables the block types that could absorb a checkbox line, or a code fence next to one. */
class ChecklistTokenizer extends Tokenizer {
  /** Only multi-line comments: the items inside an element such as `<details>` are imported. */
  override html(source: string): Tokens.HTML | undefined {
    return /^<!--(?!.*-->)/.test(source) ? super.html(source) : undefined;
  }

  override blockquote(): undefined {}
  override def(): undefined {}
  override lheading(): undefined {}
  override table(): undefined {}
}

export function lexLines(markdown: string): MarkdownLine[] {
  // Text saved from a terminal can have a color code before the bullet, which would hide the item.
  const rawLines = markdown.split(/\r\n?|\n/).map((line) => stripVTControlCharacters(line));
  // Without indentation the token list is flat, and a deeply indented item is not lexed as an indented code block.
  const unindented = rawLines.map((line) => line.trim()).join("\n");
  const blocksByLineIndex = indexBlocks(new Lexer({ tokenizer: new ChecklistTokenizer() }).blockTokens(unindented));
  let currentBlock: Token | undefined;
  let followsText = false;
  return rawLines.map((rawLine, index) => {
    const text = rawLine.trim();
    const leadingWhitespace = rawLine.slice(0, rawLine.length - rawLine.trimStart().length);
    const startedBlock = blocksByLineIndex.get(index);
    currentBlock = startedBlock ?? currentBlock;
    const isLiteral = currentBlock?.type === "code" || currentBlock?.type === "html";
    const isContinuation = followsText && startedBlock?.type === "paragraph";
    followsText = text !== "" && !isLiteral;
    return {
      lineNumber: index + 1,
      indent: leadingWhitespace.replaceAll("\t", " ".repeat(TAB_COLUMNS)).length,
      text,
      isBlockStart: startedBlock !== undefined && !isContinuation,
      isLiteral,
      heading: startedBlock?.type === "heading" ? /^#+\s+(.*)/.exec(text)?.[1] : undefined,
    };
  });
}

/** Maps the 0-based index of each block's first line to the block. Each list item counts as a block. */
function indexBlocks(tokens: readonly Token[]): Map<number, Token> {
  const blocksByLineIndex = new Map<number, Token>();
  let tokenLineIndex = 0;
  for (const token of tokens) {
    const blocks: readonly Token[] = token.type === "list" ? token.items : [token];
    let lineIndex = tokenLineIndex;
    for (const block of blocks) {
      if (block.type !== "space") blocksByLineIndex.set(lineIndex, block);
      lineIndex += countNewlines(block.raw);
    }
    tokenLineIndex += countNewlines(token.raw);
  }
  return blocksByLineIndex;
}

function countNewlines(text: string): number {
  return text.split("\n").length - 1;
}
