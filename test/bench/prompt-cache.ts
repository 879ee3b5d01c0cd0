// The prompt cache of a simulated server. It follows llama.cpp, whose behaviour test/llama checks: a request gets the
// most similar idle slot, whose text is saved to host memory only if more than half of it would be overwritten.

const MAX_SAVED_PROMPTS = 4;

export class PromptCache {
  /** Least recently used first. */
  #idleSlotTexts;
  #savedTexts = [];
  #minSimilarity;

  /** `minSimilarity` is llama-server's `-sps`. 0 disables selection by similarity, so the slot's text is always saved. */
  constructor(slotCount, minSimilarity = 0.1) {
    this.#minSimilarity = minSimilarity || Number.POSITIVE_INFINITY;
    this.#idleSlotTexts = Array(slotCount).fill("");
  }

  /** Acquires a slot. Returns the number of cached characters of `prompt`. */
  take(prompt) {
    const countCachedChars = (text) => getCommonPrefixLength(text, prompt);
    const findBestIndex = (texts) =>
      texts.reduce((best, text, index) => (countCachedChars(text) > countCachedChars(texts[best]) ? index : best), 0);
    const slotIndex = findBestIndex(this.#idleSlotTexts);
    const isSimilar = countCachedChars(this.#idleSlotTexts[slotIndex]) > this.#minSimilarity * prompt.length;
    const [slotText] = this.#idleSlotTexts.splice(isSimilar ? slotIndex : 0, 1);
    const slotChars = countCachedChars(slotText);
    if (isSimilar && slotChars >= slotText.length / 2) return slotChars;

    const savedIndex = findBestIndex(this.#savedTexts);
    const savedChars = countCachedChars(this.#savedTexts[savedIndex] ?? "");
    if (savedChars > slotChars) this.#savedTexts.splice(savedIndex, 1);
    if (slotText !== "") this.#savedTexts = [...this.#savedTexts, slotText].slice(-MAX_SAVED_PROMPTS);
    return Math.max(savedChars, slotChars);
  }

  /** Releases a slot, which now contains `text`. */
  release(text) {
    this.#idleSlotTexts.push(text);
  }
}

function getCommonPrefixLength(a, b) {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}
