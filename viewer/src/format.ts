/** Numbers as people read them. What is unknown is a dash, never a zero. */

type Maybe = number | null | undefined;

export const UNKNOWN = "–";

const digits = (value: number) => value.toFixed(value >= 99.95 || value === 0 ? 0 : value >= 9.995 ? 1 : 2);

const COUNT = new Intl.NumberFormat("en-US");

export const count = (value: Maybe) => (value == null ? UNKNOWN : COUNT.format(value));
export const plural = (value: number, noun: string, many = `${noun}s`) =>
  `${count(value)} ${value === 1 ? noun : many}`;
export const shortId = (id: string) => id.slice(0, 12);

/** How many of a long name's last characters are never cut. Inductor's names differ only there. */
export const KEPT_END = 10;

export function shortName(name: string, room: number): string {
  const end = Math.min(KEPT_END, Math.floor(room / 2));
  return name.length <= room ? name : `${name.slice(0, room - end - 1)}…${name.slice(name.length - end)}`;
}

const FILE_NAME_LENGTH = 32;

export const fileName = (path: string) => path.slice(path.lastIndexOf("/") + 1);
/** A line's file and number. Inductor names its files by a long hash, which is cut. */
export const place = (file: string, line: number) => `${shortName(fileName(file), FILE_NAME_LENGTH)}:${line}`;
/** A name such as `global_load`, as words. */
export const spaced = (name: string) => name.replaceAll("_", " ");
export const sentence = (text: string) =>
  text.charAt(0).toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");
export const valueText = (value: unknown): string =>
  typeof value === "string"
    ? value
    : Array.isArray(value)
      ? `[${value.map(valueText).join(", ")}]`
      : JSON.stringify(value);

export function duration(ms: Maybe): string {
  if (ms == null) return UNKNOWN;
  if (ms > 0 && ms < 1) return `${digits(ms * 1000)} µs`;
  if (ms < 1000) return `${digits(ms)} ms`;
  if (ms < 120_000) return `${digits(ms / 1000)} s`;
  return ms < 7_200_000 ? `${digits(ms / 60_000)} min` : `${digits(ms / 3_600_000)} h`;
}

export const microseconds = (us: Maybe) => duration(us == null ? us : us / 1000);

export function bytes(size: Maybe): string {
  if (size == null) return UNKNOWN;
  if (size < 1024) return `${count(size)} B`;
  return size < 2 ** 20 ? `${digits(size / 1024)} KiB` : `${digits(size / 2 ** 20)} MiB`;
}

const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

export const moment = (us: number) => MOMENT.format(us / 1000);

/** A count that is only a lower bound says so. */
export function launches(value: Maybe, complete: boolean | null): string {
  return complete !== false ? count(value) : value ? `≥ ${count(value)}` : UNKNOWN;
}

/** The line of an error that states its cause. An assembler's lies amid its log, and the front end's comes last. */
export function causeLine(message: string) {
  const lines = message.trim().split("\n");
  return lines.slice(1).find((line) => /\b(error|fatal) *:/.test(line)) ?? lines.at(-1);
}
