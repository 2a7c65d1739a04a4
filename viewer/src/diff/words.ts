/** Which words differ between two lines that the diff has paired. */

type Span = [from: number, to: number];

const WORD = /[%#!$@]?[\w.$]+|\S/g;
const VALUE = /^(?:%|\$L|\.L|[vsa]\d+$)/;
const ALIAS = /#\w+\b(?![.<])/g;
const MOST_WORDS = 400;

/** The index pairs of a longest common subsequence. */
export function commonPairs(a: string[], b: string[]): [number, number][] {
  const width = b.length + 1;
  const lengths = new Uint32Array((a.length + 1) * width);
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      const at = i * width + j;
      lengths[at] = a[i] === b[j] ? lengths[at + width + 1]! + 1 : Math.max(lengths[at + width]!, lengths[at + 1]!);
    }
  }
  const pairs: [number, number][] = [];
  for (let i = 0, j = 0; i < a.length && j < b.length;) {
    if (a[i] === b[j]) pairs.push([i++, j++]);
    else if (lengths[(i + 1) * width + j]! >= lengths[i * width + j + 1]!) i++;
    else j++;
  }
  return pairs;
}

/** Lines that agree in this are probably one operation, before and after. Triton names a value for its variable. */
export function identityOf(line: string): string {
  return `${/^\s*%([A-Za-z]*)/.exec(line)?.[1] ?? ""} ${operationOf(line)}`;
}

function operationOf(line: string): string {
  return /^\s*(?:[%#][^=]* = )?(?:@\S+\s+)?"?([^\s(<"]*)/.exec(line)![1]!;
}

/** What each of an MLIR text's aliases stands for. `#blocked1` is renumbered like a value; its layout is not. */
export function aliasesOf(lines: string[]): Map<string, string> {
  const aliases = new Map<string, string>();
  for (const line of lines) {
    if (!line.startsWith("#")) break;
    const [, name, meaning] = /^(#\w+) = (.*)/.exec(line) ?? [];
    if (name && meaning && !name.startsWith("#loc")) {
      aliases.set(
        name,
        meaning.replace(ALIAS, (inner) => aliases.get(inner) ?? inner),
      );
    }
  }
  return aliases;
}

export interface Worded {
  text: string;
  aliases: Map<string, string>;
}

/** The spans of `line` that `other` lacks. Value names count only when `exact`, or when nothing else differs. */
export function differingSpans(line: Worded, other: Worded, exact: boolean): Span[] {
  if (operationOf(line.text) !== operationOf(other.text)) return [];
  const [words, otherWords] = [[...line.text.matchAll(WORD)], [...other.text.matchAll(WORD)]];
  if (Math.max(words.length, otherWords.length) > MOST_WORDS) return [];
  const meanings = (found: RegExpExecArray[], { aliases }: Worded) =>
    found.map(([word]) => (exact ? word : VALUE.test(word) ? "%" : (aliases.get(word) ?? word)));
  const kept = new Set(commonPairs(meanings(words, line), meanings(otherWords, other)).map(([index]) => index));
  if (!exact && kept.size === words.length && kept.size === otherWords.length) return differingSpans(line, other, true);
  if (kept.size < Math.min(words.length, otherWords.length) / 2) return [];
  const spans: Span[] = [];
  words.forEach(({ 0: word, index: from }, index) => {
    if (kept.has(index)) return;
    if (index > 0 && !kept.has(index - 1)) spans.at(-1)![1] = from + word.length;
    else spans.push([from, from + word.length]);
  });
  return spans;
}
