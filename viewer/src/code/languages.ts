/** The highlighters. Those for IR read a line at a time, so any part of a large text is coloured at once. */
import { classHighlighter, highlightTree } from "@lezer/highlight";
import { parser as pythonParser } from "@lezer/python";
import { STAGES } from "../stages";

export type LanguageName = "python" | "mlir" | "llvm" | "ptx" | "sass" | "amdgcn" | "text";

/** A pattern, its highlight tag, and optionally what the line must hold before it. The first rule that fits wins. */
type Rule = [pattern: RegExp, tag: string | null, before?: RegExp];

const STRING: Rule = [/"(?:[^"\\]|\\.)*"?/y, "string"];
const NUMBER: Rule = [/-?(?:0[xXfFdD][\da-fA-F]+\b|\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)/y, "number"];
const WORD: Rule = [/[\w$.]+/y, null];
const LINE_START = /^\s*$/;
const PREDICATE_OR_START = /^\s*(?:\/\*\w+\*\/\s*|\S+\t)?(?:\{\s*)?(?:@!?%?\w+\s+)?$/;
const LONGEST_PREFIX = 80;
const LONGEST_COLOURED = 4000;

export type Token = [from: number, to: number, classes: string];

function byRules(rules: Rule[]): (line: string) => Token[] {
  return (line) => {
    const tokens: Token[] = [];
    for (let at = 0; at < Math.min(line.length, LONGEST_COLOURED);) {
      const fits = ([pattern, , before]: Rule) => {
        pattern.lastIndex = at;
        return pattern.test(line) && (!before || (at <= LONGEST_PREFIX && before.test(line.slice(0, at))));
      };
      const rule = line[at] === " " ? undefined : rules.find(fits);
      const end = rule ? rule[0].lastIndex : at + 1;
      if (rule?.[1]) tokens.push([at, end, `tok-${rule[1]}`]);
      at = end;
    }
    return tokens;
  };
}

const mlir = byRules([
  [/\/\/.*/y, "comment"],
  [/#loc\d* = .*|loc\((?:[^()"]|"[^"]*"|\((?:[^()"]|"[^"]*")*\))*\)/y, "comment"],
  STRING,
  [/%[\w$.#-]+/y, "variableName"],
  [/[@^][\w$.]+/y, "labelName"],
  [/#[\w$.]+/y, "atom"],
  [/![\w$.]+|(?:tensor|vector|memref|index|[su]?i\d+|[bt]?f\d+\w*)\b/y, "typeName"],
  [/(?:[\d?]+x)+/y, "number"],
  [/[A-Za-z_][\w$.]*(?= = )/y, "propertyName"],
  [/[a-z_]\w*(?:\.[\w$]+)+|(?:module|attributes|public|private|to|step|iter_args|else|dense)\b/y, "keyword"],
  [/(?:true|false)\b/y, "number"],
  NUMBER,
  WORD,
]);

const llvm = byRules([
  [/;.*|!dbg !\d+/y, "comment"],
  STRING,
  [/[\w$.-]+:/y, "labelName", LINE_START],
  [/%[\w$.-]+/y, "variableName"],
  [/@[\w$.-]+/y, "labelName"],
  [/[!#][\w.]+/y, "atom"],
  [/(?:i\d+|half|bfloat|float|double|ptr|void|label|metadata|addrspace)\b/y, "typeName"],
  [/[a-z_]+\b/y, "keyword", /^\s*(?:%\S+ = )?(?:tail )?$/],
  [/(?:true|false|null|undef|poison|zeroinitializer)\b/y, "number"],
  NUMBER,
  WORD,
]);

const ptx = byRules([
  [/\/\/.*|\.loc\s.*/y, "comment"],
  STRING,
  [/\$[\w$]+:?|\w+:(?!:)/y, "labelName"],
  [/@!?%?\w+/y, "atom"],
  [/%[\w.]+/y, "variableName"],
  [/\.(?:[bsu]\d+|[bt]?f\d+(?:x2)?|pred|e\dm\d\w*)\b/y, "typeName"],
  [/\.\w+(?:::\w+)*/y, "propertyName"],
  [/[a-z]\w*/y, "keyword", PREDICATE_OR_START],
  NUMBER,
  [/\w+/y, null],
]);

const sass = byRules([
  [/\/\/.*|\/\*.*?\*\//y, "comment"],
  [/[\w-]{2}:[\w-]:[\w-]:[\w-]:\w+/y, "comment", LINE_START],
  STRING,
  [/[\w$.]+:(?=\s*$)|`\([^)]*\)|LBB\w+/y, "labelName"],
  [/@!?U?P\w+/y, "atom"],
  [/(?:U?R(?:\d+|Z)|U?P(?:\d|T)|S?B\d+|SR_[\w.]+|SRZ)\b/y, "variableName"],
  [/[A-Z][A-Z\d_]*/y, "keyword", PREDICATE_OR_START],
  [/\.\w+/y, "propertyName"],
  [/(?:c|g?desc)(?=\[)/y, "typeName"],
  NUMBER,
  [/\w+/y, null],
]);

const amdgcn = byRules([
  [/;.*|\/\/.*|\.loc\s.*/y, "comment"],
  STRING,
  [/[\w$.]+:/y, "labelName", /^$/],
  [/\.L\w+/y, "labelName"],
  [/\.\w+/y, "propertyName"],
  [/(?:[vsa](?:\d+\b|\[\d+:\d+\])|(?:vcc|exec|m0|scc|off)(?:_lo|_hi)?\b)/y, "variableName"],
  [/[a-z]\w*/y, "keyword", LINE_START],
  [/[a-z_]\w*(?=[:(])/y, "typeName"],
  NUMBER,
  WORD,
]);

function python(text: string): Token[] {
  const tokens: Token[] = [];
  highlightTree(pythonParser.parse(text), classHighlighter, (...token) => tokens.push(token));
  return tokens;
}

/** Python's takes a whole text, since its strings span lines. */
export const HIGHLIGHTERS: Record<LanguageName, (text: string) => Token[]> = {
  python,
  mlir,
  llvm,
  ptx,
  sass,
  amdgcn,
  text: () => [],
};

const PANES: Record<string, { title: string; language: LanguageName | null }> = {
  python: { title: "Python", language: "python" },
  ...STAGES,
};

export const titleOfStage = (stage: string) => PANES[stage]?.title ?? stage.toUpperCase();
export const languageOfStage = (stage: string): LanguageName => PANES[stage]?.language ?? "text";
export const isBinaryStage = (stage: string) => PANES[stage]?.language === null;

const SIGNS: [LanguageName, RegExp][] = [
  ["ptx", /^\.version \d/m],
  ["amdgcn", /^\s*\.amdgcn_target/m],
  ["llvm", /^(?:; ModuleID|source_filename|target triple)/m],
  ["mlir", /^(?:#\w+ = |"?(?:builtin\.)?module\b)/m],
  ["python", /^\s*def \w+\(/m],
  ["sass", /\b(?:S2R|IMAD|LDC|EXIT)\b/],
];

/** For a text that is known only by its digest. */
export function guessLanguage(text: string): LanguageName {
  const head = text.slice(0, 4000);
  return SIGNS.find(([, sign]) => sign.test(head))?.[0] ?? "text";
}
