/** Source locations in IR, which bury the operations that they annotate. */
import type { LanguageName } from "./languages";

const MLIR_LOCATION = /(?<! =) loc\((?:[^()"]|"(?:[^"\\]|\\.)*"|\((?:[^()"]|"(?:[^"\\]|\\.)*")*\))*\)/g;
const LLVM_LOCATION = /,? !dbg !\d+/g;

export const INLINE_LOCATION: Partial<Record<LanguageName, RegExp>> = { mlir: MLIR_LOCATION, llvm: LLVM_LOCATION };

/** Runs of whole lines that only define locations. */
export const LOCATION_LINES: Partial<Record<LanguageName, RegExp>> = {
  mlir: /^#loc\d* = .*(?:\n#loc\d* = .*){0,999}/gm,
};

export function withoutLocations(line: string, language: LanguageName): string {
  const pattern = INLINE_LOCATION[language];
  return pattern ? line.replace(pattern, "") : line;
}

export const isLocationLine = (line: string, language: LanguageName) =>
  line.search(LOCATION_LINES[language] ?? /(?!)/) >= 0;
