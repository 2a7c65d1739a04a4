import { useMemo } from "preact/hooks";
import { CodeView } from "../../code/CodeView";
import { languageOfStage } from "../../code/languages";
import { isLocationLine, withoutLocations } from "../../code/locations";
import { useKeys } from "../../keys";
import { integer, update } from "../../router";
import { Matches, stepMatch } from "../../search/Matches";
import { holds } from "../../search/needle";
import { type Step, stepParameters } from "./steps";

interface Props {
  step: Step;
  text: string;
  query: URLSearchParams;
  needle: RegExp | null;
  withLocations: boolean;
}

/** A step's whole text, with the matches of the page's search. */
export function StepText({ step, text, query, needle, withLocations }: Props) {
  const language = step.pass ? "mlir" : languageOfStage(step.stage);
  const asked = integer(query, "line");
  const { all, bare } = useMemo(() => {
    const texts = needle ? text.split("\n") : [];
    const all = texts.flatMap((line, at) => (holds(line, needle!) ? at + 1 : []));
    const isShown = (line: string) =>
      !isLocationLine(line, language) && holds(withoutLocations(line, language), needle!);
    return { all, bare: all.filter((number) => isShown(texts[number - 1]!)) };
  }, [text, needle]);
  // A link to a match inside a location must show it.
  const showsLocations = withLocations || (asked !== null && all.includes(asked) && !bare.includes(asked));
  const lines = showsLocations ? all : bare;
  const onLine = (line: number) => update(query.has("stage") ? { line } : { ...stepParameters(step), line });
  const matches = { lines, current: asked ?? lines[0] ?? null, hidden: all.length - lines.length, onLine };
  useKeys({ n: () => stepMatch(matches, 1), p: () => stepMatch(matches, -1) });
  return (
    <>
      {needle && <Matches {...matches} />}
      <CodeView
        {...{ text, language, onLine, needle }}
        label="IR"
        name={`${step.stage} ${step.pass?.index}`}
        line={matches.current}
        hideLocations={!showsLocations}
      />
    </>
  );
}
