/** What differs between two compiles, apart from their IR. */
import { bytes, count, microseconds, UNKNOWN, valueText } from "../../format";
import type { CompileDetail } from "../../queries";
import { isAccurate } from "../../ui/states";
import { argumentText, isTuned } from "../compile/inputs";

type Fact = [name: string, value: string | null];

interface Group {
  facts: (compile: CompileDetail) => Fact[];
  /** Stands for a fact that only the other compile has. */
  absent: string;
}

function options({ inputs }: CompileDetail): Fact[] {
  const isArgument = (name: string) => inputs.arguments.some((each) => each.name === name);
  return Object.entries(inputs.options).map(([name, value]) => [
    isArgument(name) ? `option ${name}` : name,
    valueText(value),
  ]);
}

/** In the order of the rows: the results, then their likely causes, and last the options that hold library paths. */
const GROUPS: Group[] = [
  {
    absent: UNKNOWN,
    facts: ({ resources, gpu_reading, gpu_median_us, target, triton_version }) => [
      ["median launch", microseconds(isAccurate(gpu_reading) ? gpu_median_us : null)],
      ["registers used", count(resources.registers)],
      ["spill stores", bytes(resources.spill_store_bytes)],
      ["shared memory", bytes(resources.shared_bytes)],
      ["GPU target", target],
      ["Triton version", triton_version],
    ],
  },
  {
    absent: "none",
    facts: ({ inputs }) => inputs.arguments.map((each) => [each.name, argumentText(each).replace(/^= /, "")]),
  },
  { absent: "none", facts: (compile) => options(compile).filter(isTuned) },
  {
    absent: "not used",
    facts: ({ inputs }) => Object.entries(inputs.globals).map(([name, value]) => [`global ${name}`, value]),
  },
  { absent: "not set", facts: ({ inputs }) => Object.entries(inputs.environment) },
  {
    absent: "not used",
    facts: ({ inputs }) => inputs.functions.map((each) => [`source of ${each.name}`, each.digest.slice(0, 8)]),
  },
  { absent: "none", facts: (compile) => options(compile).filter((option) => !isTuned(option)) },
];

export function differingFacts(a: CompileDetail, b: CompileDetail): [name: string, change: string][] {
  return GROUPS.flatMap(({ facts, absent }) => {
    const [before, after] = [new Map(facts(a)), new Map(facts(b))];
    return [...new Set([...before.keys(), ...after.keys()])]
      .filter((name) => before.get(name) !== after.get(name))
      .map((name): [string, string] => [name, `${before.get(name) ?? absent} → ${after.get(name) ?? absent}`]);
  });
}
