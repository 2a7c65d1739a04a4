/** Places a timeline's bars in pixels, and paints them. A canvas, since there may be tens of thousands. */
import { shortName } from "../format";
import type { Bar, Lane, Timeline } from "../queries";
import { timeTicks } from "./scales";

export const AXIS = 22;
const NARROWEST = 3;
const MOST_ROWS = 12;

/** From the bottom up, so that what is costly or alarming lies on top. */
export const KINDS: Record<Bar[0], string> = {
  hit: "cache hit",
  miss: "compiled",
  interpreted: "interpreted launch",
  rejected: "rejected by the autotuner",
  running: "running",
  lost: "lost",
  failed: "failed",
};

export interface Box {
  bar: Bar;
  lane: Lane;
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface Layout {
  boxes: Box[];
  lanes: { lane: Lane; y: number; height: number }[];
  width: number;
  height: number;
}

export function layOut({ lanes, start_us, end_us }: Timeline, width: number): Layout {
  const scale = (width - NARROWEST) / Math.max(end_us - start_us, 1);
  const roomy = lanes.length <= 8;
  const row = roomy ? 22 : 12;
  const layout: Layout = { boxes: [], lanes: [], width, height: AXIS };
  for (const lane of lanes) {
    // Compiles that ran at once, as in Inductor's workers, get a row each.
    const ends: number[] = [];
    const stacks = roomy && lane.first_rank === lane.last_rank;
    for (const bar of lane.bars) {
      const [, start, end] = bar;
      const free = stacks ? ends.findIndex((busyUntil) => busyUntil <= start) : 0;
      const level = free >= 0 ? free : Math.min(ends.length, MOST_ROWS - 1);
      ends[level] = Math.max(ends[level] ?? 0, end);
      const x = Math.max((start - start_us) * scale, 0);
      const right = Math.min((end - start_us) * scale - 1, width);
      const y = layout.height + level * row + (roomy ? 3 : 1);
      layout.boxes.push({ bar, lane, x, y, width: Math.max(right - x, NARROWEST), height: row - 2 });
    }
    const height = Math.max(ends.length, 1) * row + (roomy ? 4 : 0);
    layout.lanes.push({ lane, y: layout.height, height });
    layout.height += height;
  }
  return layout;
}

export function boxAt({ boxes }: Layout, x: number, y: number): Box | undefined {
  const order = Object.keys(KINDS);
  const near = boxes.filter(
    (box) => x >= box.x - 1 && x <= box.x + box.width + 1 && y >= box.y && y <= box.y + box.height,
  );
  return near.sort((a, b) => order.indexOf(b.bar[0]) - order.indexOf(a.bar[0]) || a.width - b.width)[0];
}

export function timeAt({ start_us, end_us }: Timeline, width: number, x: number): number {
  return Math.round(start_us + ((end_us - start_us) * x) / (width - NARROWEST));
}

export function paint(canvas: HTMLCanvasElement, timeline: Timeline, layout: Layout, origin: number): void {
  const { width, height } = layout;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d")!;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  const use = (name: string) => void (pen.fillStyle = style.getPropertyValue(`--${name}`));
  const xOf = (us: number) =>
    ((us - timeline.start_us) / Math.max(timeline.end_us - timeline.start_us, 1)) * (width - NARROWEST);
  pen.font = `11px ${style.fontFamily}`;
  pen.textBaseline = "middle";

  use("raised");
  layout.lanes.forEach(({ y, height }, index) => index % 2 === 0 && pen.fillRect(0, y, width, height));
  for (const [seconds, label] of timeTicks(
    (timeline.start_us - origin) / 1e6,
    (timeline.end_us - origin) / 1e6,
    Math.max(width / 110, 3),
  )) {
    const x = Math.round(xOf(origin + seconds * 1e6));
    use("line");
    pen.fillRect(x, 4, 1, height);
    use("muted");
    const underMark = timeline.marks.some((mark) => Math.abs(xOf(mark.time_us) - x) < 56);
    if (!underMark && x + 8 + pen.measureText(label).width < width) pen.fillText(label, x + 5, 11);
  }
  for (const kind of Object.keys(KINDS)) {
    use(`bar-${kind}`);
    for (const box of layout.boxes) if (box.bar[0] === kind) pen.fillRect(box.x, box.y, box.width, box.height);
  }
  use("on-bar");
  for (const { bar, x, y, width, height } of layout.boxes) {
    const [, , , count, , kernel] = bar;
    if (count > 1 || height < 14 || width < 36) continue;
    const fits = Math.floor((kernel.length * (width - 10)) / pen.measureText(kernel).width);
    pen.fillText(shortName(kernel, fits), x + 5, y + height / 2 + 1, width - 8);
  }
  const labelled = new Map<string, number>(); // where the last label of each name ends
  for (const { name, time_us } of timeline.marks) {
    const x = Math.round(xOf(time_us));
    const label = name.slice(0, 24);
    const room = pen.measureText(label).width + 10;
    const left = Math.min(x, width - room);
    use("text");
    pen.fillRect(x, 19, 1, height);
    if (left < (labelled.get(name) ?? 0)) continue;
    labelled.set(name, left + room);
    pen.fillRect(left, 2, room, 17);
    use("surface");
    pen.fillText(label, left + 5, 11);
  }
}
