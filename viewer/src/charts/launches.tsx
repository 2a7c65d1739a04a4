import type { ComponentChildren } from "preact";
import { useRef } from "preact/hooks";
import { count, microseconds, moment, plural } from "../format";
import type { LaunchTimes, LaunchWindow } from "../queries";
import { useWidth } from "../ui/width";
import { largest, ticks, timeTicks } from "./scales";

const [LEFT, RIGHT, TOP, BOTTOM, HEIGHT] = [58, 24, 18, 148, 170];

interface ChartProps {
  title: string;
  top: number;
  label: (value: number) => string;
  whole?: boolean;
  /** `x` takes a share of the width, and `y` a value. */
  children: (x: (share: number) => number, y: (value: number) => number, width: number) => ComponentChildren;
}

function Chart({ title, top, label, whole, children }: ChartProps) {
  const frame = useRef<HTMLElement>(null);
  const width = Math.max(useWidth(frame), 200);
  const x = (share: number) => LEFT + share * (width - LEFT - RIGHT);
  const y = (value: number) => BOTTOM - (value / top) * (BOTTOM - TOP);
  return (
    <figure class="chart" ref={frame}>
      <figcaption>{title}</figcaption>
      <svg width={width} height={HEIGHT} role="img" aria-label={title}>
        {ticks(0, top, 4)
          .filter((value) => !whole || Number.isInteger(value))
          .map((value) => (
            <>
              <line class="grid" x1={x(0)} x2={x(1)} y1={y(value)} y2={y(value)} />
              <text x={LEFT - 8} y={y(value) + 4} text-anchor="end">
                {value ? label(value) : 0}
              </text>
            </>
          ))}
        {children(x, y, width)}
      </svg>
    </figure>
  );
}

const Tick = ({ x, y = BOTTOM + 16, text }: { x: number; y?: number; text: string }) => (
  <text x={x} y={y} text-anchor="middle">
    {text}
  </text>
);

/** On a logarithmic axis, where the buckets are equally wide. */
export function Histogram({ times: { histogram, p50_us, p99_us } }: { times: LaunchTimes }) {
  const low = Math.log(Math.min(...histogram.map((bucket) => bucket.low_us)) / 1.1);
  const high = Math.log(Math.max(...histogram.map((bucket) => bucket.high_us)) * 1.1);
  const share = (us: number) => (Math.log(us) - low) / (high - low);
  const marks = share(p99_us) - share(p50_us) > 0.08 ? { p50: p50_us, p99: p99_us } : { p50: p50_us };
  return (
    <Chart
      title="Timed launches, by GPU time"
      top={largest(histogram.map((bucket) => bucket.count))}
      label={count}
      whole
    >
      {(x, y) => (
        <>
          {histogram.map((bucket) => (
            <rect
              class="bar"
              x={x(share(bucket.low_us))}
              width={Math.max(x(share(bucket.high_us)) - x(share(bucket.low_us)) - 1, 1)}
              y={Math.min(y(bucket.count), BOTTOM - 2)}
              height={Math.max(BOTTOM - y(bucket.count), 2)}
            >
              <title>{`${microseconds(bucket.low_us)} to ${microseconds(bucket.high_us)}: ${count(bucket.count)}`}</title>
            </rect>
          ))}
          {Object.entries(marks).map(([name, us]) => (
            <>
              <line class="mark" x1={x(share(us))} x2={x(share(us))} y1={TOP - 4} y2={BOTTOM} />
              <Tick x={x(share(us))} y={TOP - 8} text={name} />
            </>
          ))}
          {[0, 0.25, 0.5, 0.75, 1].map((at) => (
            <Tick x={x(at)} text={microseconds(Math.exp(low + at * (high - low)))} />
          ))}
        </>
      )}
    </Chart>
  );
}

const MOST_POINTS = 600;

interface OverTimeProps {
  title: string;
  windows: LaunchWindow[];
  value: (window: LaunchWindow) => number;
  label: (value: number) => string;
}

/** A stroke per window of launches. Of a long job's, each stretch shows its highest. */
export function OverTime({ title, windows, value, label }: OverTimeProps) {
  const sorted = windows.toSorted((a, b) => a.start_us - b.start_us);
  const start = sorted[0]!.start_us;
  const seconds = largest(sorted.map((window) => window.end_us - start)) / 1e6;
  const stride = Math.ceil(sorted.length / MOST_POINTS);
  const shown = Array.from({ length: Math.ceil(sorted.length / stride) }, (_, index) =>
    sorted.slice(index * stride, (index + 1) * stride).reduce((a, b) => (value(b) > value(a) ? b : a)),
  );
  const share = (us: number) => (us - start) / 1e6 / seconds;
  return (
    <Chart title={title} top={largest(shown.map(value)) * 1.1} label={label}>
      {(x, y, width) => (
        <>
          {shown.map((window) => (
            <line
              class="level"
              x1={x(share(window.start_us))}
              x2={x(share(window.end_us))}
              y1={y(value(window))}
              y2={y(value(window))}
            >
              <title>{`${moment(window.start_us)}: ${label(value(window))}, ${plural(window.count, "launch", "launches")}`}</title>
            </line>
          ))}
          {timeTicks(0, seconds, width / 110).map(([at, text]) => (
            <Tick x={x(at / seconds)} text={text} />
          ))}
        </>
      )}
    </Chart>
  );
}
