import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { duration, plural } from "../format";
import type { Lane, Timeline as Data } from "../queries";
import { compileUrl, go, urlWith } from "../router";
import { useVariants, Variant } from "../ui/names";
import { Empty } from "../ui/parts";
import { useWidth } from "../ui/width";
import { AXIS, type Box, boxAt, KINDS, layOut, paint, timeAt } from "./lanes";

const LABELS = 104;
const SHORTEST_DRAG = 6;

function laneName({ first_rank: first, last_rank: last }: Lane): string {
  return first === null ? "no rank" : first === last ? `rank ${first}` : `ranks ${first}–${last}`;
}

const ranksOf = ({ first_rank, last_rank }: Lane) => ({ first_rank, last_rank });

function open({ bar: [, since, until, count, id], lane }: Box): void {
  const zoomed = urlWith({ since, until, ...ranksOf(lane) });
  // A bar that zooming cannot split leads to its longest compile.
  go(count > 1 && zoomed !== urlWith({}) ? zoomed : compileUrl(id));
}

interface Props {
  timeline: Data;
  /** The time from which the axis counts. */
  origin: number;
}

export function Timeline(props: Props) {
  const frame = useRef<HTMLDivElement>(null);
  const width = useWidth(frame);
  return (
    <div class="timeline" ref={frame}>
      {width > 0 && <Plot {...props} frameWidth={width} />}
    </div>
  );
}

function Plot({ timeline, origin, frameWidth }: Props & { frameWidth: number }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const width = Math.max(frameWidth - LABELS, 100);
  const layout = useMemo(() => layOut(timeline, width), [timeline, width]);
  const [pointed, point] = useState<string | undefined>(undefined);
  const [drag, setDrag] = useState<[from: number, to: number] | null>(null);
  // By id, so that it outlives the layout of a job that is still running.
  const box = layout.boxes.find(({ bar }) => bar[4] === pointed);

  useLayoutEffect(() => {
    const draw = () => paint(canvas.current!, timeline, layout, origin);
    draw();
    addEventListener("themechange", draw);
    return () => removeEventListener("themechange", draw);
  }, [layout]);

  const release = ({ offsetX, offsetY }: PointerEvent) => {
    if (!drag) return;
    setDrag(null);
    const [since, until] = [drag[0], offsetX].sort((a, b) => a - b).map((x) => timeAt(timeline, width, x));
    const clicked = boxAt(layout, offsetX, offsetY);
    if (Math.abs(offsetX - drag[0]) >= SHORTEST_DRAG) go(urlWith({ since, until }));
    else if (clicked) open(clicked);
  };

  const press = (event: KeyboardEvent) => {
    const { boxes } = layout;
    const at = box ? boxes.indexOf(box) : -1;
    const inLane = (step: number) => timeline.lanes[timeline.lanes.indexOf(box?.lane ?? timeline.lanes[0]!) + step];
    const nearest = (lane?: Lane) =>
      boxes
        .filter((each) => each.lane === lane)
        .sort((a, b) => Math.abs(a.x - (box?.x ?? 0)) - Math.abs(b.x - (box?.x ?? 0)))[0];
    const moves: Record<string, () => Box | undefined> = {
      ArrowRight: () => boxes[at + 1],
      ArrowLeft: () => boxes[at - 1],
      ArrowDown: () => nearest(inLane(1)),
      ArrowUp: () => nearest(inLane(-1)),
    };
    if (event.key === "Enter" && box) open(box);
    if (!moves[event.key]) return;
    event.preventDefault();
    point((moves[event.key]!() ?? box)?.bar[4]);
  };

  const present = new Set<string>(layout.boxes.map(({ bar }) => bar[0]));
  return (
    <>
      <div class="lanes" style={{ width: `${LABELS}px`, paddingTop: `${AXIS}px` }}>
        {layout.lanes.map(({ lane, height }) => (
          <div style={{ height: `${height}px` }}>
            {lane.first_rank === lane.last_rank ? (
              laneName(lane)
            ) : (
              <a href={urlWith(ranksOf(lane))}>{laneName(lane)}</a>
            )}
          </div>
        ))}
      </div>
      <div class="plot">
        <canvas
          ref={canvas}
          tabIndex={0}
          role="application"
          aria-label="Compiles over time, by rank. Arrow keys move between them, and Enter opens one."
          style={{ width: `${width}px`, height: `${layout.height}px`, cursor: box ? "pointer" : "crosshair" }}
          onPointerDown={({ button, offsetX, pointerId, currentTarget }) => {
            if (button !== 0) return;
            currentTarget.setPointerCapture(pointerId);
            setDrag([offsetX, offsetX]);
          }}
          onPointerMove={({ offsetX, offsetY }) =>
            drag ? setDrag([drag[0], offsetX]) : point(boxAt(layout, offsetX, offsetY)?.bar[4])
          }
          onPointerUp={release}
          onPointerCancel={() => setDrag(null)}
          onPointerLeave={() => point(undefined)}
          onBlur={() => point(undefined)}
          onKeyDown={press}
        />
        {drag && (
          <div class="drag" style={{ left: `${Math.min(...drag)}px`, width: `${Math.abs(drag[1] - drag[0])}px` }} />
        )}
        {box && <Pointer box={box} flip={box.x > width / 2} />}
      </div>
      {!layout.boxes.length && <Empty title="Nothing was compiled in this part of the job" />}
      <p class="legend">
        {Object.entries(KINDS).map(([kind, label]) => present.has(kind) && <span class={kind}>{label}</span>)}
      </p>
    </>
  );
}

function Pointer({ box: { bar, lane, x, y, width, height }, flip }: { box: Box; flip: boolean }) {
  const [kind, start, end, count, id, kernel] = bar;
  const variant = useVariants(count > 1 ? [] : [id])[id];
  return (
    <div class="pointer" style={{ left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` }}>
      <div class={flip ? "tip flip" : "tip"} role="status">
        <b class="mono">{count > 1 ? plural(count, kind === "interpreted" ? "run" : "compile") : kernel}</b>{" "}
        <Variant name={variant} />
        <div>{[KINDS[kind], duration((end - start) / 1000), laneName(lane)].join(" · ")}</div>
        {count > 1 && <div class="muted">The longest is {kernel}. Click to zoom.</div>}
      </div>
    </div>
  );
}
