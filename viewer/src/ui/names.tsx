/** The names of kernels, variants, labels and source lines, written the same way everywhere. */
import { useQuery } from "../api";
import { duration, KEPT_END, place, shortId } from "../format";
import type { Compile } from "../queries";
import { compileUrl, jobListUrl } from "../router";

/** A name that is cut in the middle when it lacks room, since Inductor's long names differ at their end. */
export function KernelName({ name }: { name: string }) {
  if (name.length <= 2 * KEPT_END) return <>{name}</>;
  return (
    <span class="kernel-name" title={name} style={{ "--end": `${KEPT_END}ch` }}>
      <span>{name.slice(0, -KEPT_END)}</span>
      <span>{name.slice(-KEPT_END)}</span>
    </span>
  );
}

/** What sets each compile's variant apart, by id. It is empty for a kernel's only variant, and until it is known. */
export function useVariants(ids: string[]): Record<string, string> {
  return useQuery("variant_names", ids.length ? { ids } : null).value ?? {};
}

export function Variant({ name }: { name?: string }) {
  return name ? (
    <span class="variant" title={name}>
      {name}
    </span>
  ) : null;
}

/** Links to compiles, each named by its variant. */
export function CompileLinks({ ids, link = compileUrl }: { ids: string[]; link?: (id: string) => string }) {
  const variants = useVariants(ids);
  return (
    <p class="row">
      {ids.map((id) => (
        <a class="mono" href={link(id)}>
          {variants[id]} <span class={variants[id] ? "muted" : undefined}>{shortId(id)}</span>
        </a>
      ))}
    </p>
  );
}

interface LabelsProps {
  labels: Record<string, string>;
  job: string | null;
  /** The job's tab that a label filters. */
  tab?: string;
}

export function Labels({ labels, job, tab = "compiles" }: LabelsProps) {
  const terms = Object.entries(labels).map((pair) => pair.join("="));
  return terms.length ? (
    <span class="labels">
      {terms.map((label) => (
        <a href={job === null ? undefined : jobListUrl(job, tab, { label })} title={label}>
          {label}
        </a>
      ))}
    </span>
  ) : null;
}

interface SourceLinkProps {
  id: string;
  file: string | null;
  line: number | null;
  title?: string;
}

/** Links to a line of a compile's Python source, if the line is known. */
export function SourceLink({ id, file, line, title }: SourceLinkProps) {
  return file !== null && line !== null ? (
    <a href={compileUrl(id, "source", { file, line })} title={title ?? file}>
      {place(file, line)}
    </a>
  ) : null;
}

/** Tells a compile from its kernel's others: first by its variant, then by where and how it ran. */
export function describeCompile({ target, cache, rank, duration_ms }: Compile, variant?: string): string {
  const parts = [
    variant,
    !variant?.includes(target ?? "") && target,
    cache && `cache ${cache}`,
    rank !== null && `rank ${rank}`,
    duration(duration_ms),
  ];
  return parts.filter(Boolean).join(" · ");
}
