import { useQuery } from "../../api";
import { duration, valueText } from "../../format";
import type { Compile } from "../../queries";
import { jobListUrl } from "../../router";
import { Card, Facts, Fold, Notice } from "../../ui/parts";
import { isInterpreted, whyIrIsMissing } from "../../ui/states";
import { CodeFigures } from "../explain/CodeFigures";
import { CodeFindings } from "../explain/CodeFindings";
import { AutotuneTable } from "../tables/AutotuneTable";
import { ErrorCard, LaunchErrorCard } from "./ErrorCard";
import { GpuEventCard } from "./GpuEventCard";
import { argumentText, isTuned } from "./inputs";
import { Interpreted } from "./Interpreted";
import { Launches } from "./Launches";
import { Origin } from "./Origin";
import { Resources } from "./Resources";
import { Stages } from "./Stages";
import type { TabProps } from "./tab";
import { Why, WrongCode } from "./Why";

const AUTOTUNINGS = 5;

export function Overview({ compile }: TabProps) {
  const { error, status, inputs } = compile;
  const options = Object.entries(inputs.options)
    .filter(([, value]) => value !== null)
    .map(([name, value]): [string, string] => [name, valueText(value)]);
  const explained = useQuery("explain", isInterpreted(compile) ? null : { id: compile.id });
  const why = useQuery("why", isInterpreted(compile) ? null : { id: compile.id });
  const variables = Object.entries({ ...inputs.globals, ...inputs.environment });
  return (
    <div class="columns">
      <div>
        {status === "running" && (
          <Notice tone="busy">
            It has been running for {duration(compile.duration_ms)}, and is now in {compile.stage ?? "its first stage"}.
          </Notice>
        )}
        {status === "lost" && (
          <Notice tone="warn">Its host stopped reporting during {compile.stage ?? "this compile"}.</Notice>
        )}
        {compile.missing_ir.length > 0 && (
          <Notice tone="warn">
            This store lacks the IR of: {compile.missing_ir.join(", ")}. {whyIrIsMissing(compile)}
          </Notice>
        )}
        {compile.gpu_events.map((event) => (
          <GpuEventCard compile={compile} event={event} />
        ))}
        {error && <ErrorCard compile={compile} error={error} />}
        {compile.launch_errors.map((each) => (
          <LaunchErrorCard error={each} />
        ))}
        {why.value && <WrongCode compile={compile} why={why.value} />}
        {isInterpreted(compile) ? (
          <Interpreted compile={compile} />
        ) : (
          <>
            <CodeFindings compile={compile} explained={explained} />
            <Resources compile={compile} figures={explained.value?.figures} />
            {explained.value && <CodeFigures explanation={explained.value} />}
            <Why compile={compile} why={why} />
            <Stages compile={compile} />
            <Launches compile={compile} />
            <Autotuning compile={compile} />
          </>
        )}
      </div>
      <div>
        {inputs.arguments.length > 0 && (
          <Card title="Arguments">
            <Facts code of={inputs.arguments.map((argument) => [argument.name, argumentText(argument)])} />
          </Card>
        )}
        <Origin compile={compile} />
        {options.length > 0 && (
          <Card title="Options">
            <Facts code of={options.filter(isTuned)} />
            <Fold name="options">
              <summary class="muted">The other options</summary>
              <Facts code of={options.filter((option) => !isTuned(option))} />
            </Fold>
          </Card>
        )}
        {variables.length > 0 && (
          <Card title="Globals and environment">
            <Facts code of={variables} />
          </Card>
        )}
      </div>
    </div>
  );
}

function Autotuning({ compile: { id, job, kernel } }: { compile: Compile }) {
  const autotunes = useQuery("autotunes", { id, limit: AUTOTUNINGS + 1 }).value;
  if (!autotunes?.length) return null;
  return (
    <Card
      title="Autotuning"
      aside={
        autotunes.length > AUTOTUNINGS && (
          <a href={job === null ? undefined : jobListUrl(job, "autotuning", { filter: kernel })}>
            These are the last {AUTOTUNINGS}. List all
          </a>
        )
      }
    >
      {autotunes.slice(-AUTOTUNINGS).map((autotune) => (
        <AutotuneTable autotune={autotune} current={id} />
      ))}
    </Card>
  );
}
