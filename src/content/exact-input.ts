import { InvalidInputError } from '../decision/errors.ts';
import type { Json } from '../decision/values.ts';
import { digestJson } from '../loopgrid/canonical.ts';
import { type Convert, copyAsJson, type Path } from './json-copy.ts';

/** Stands for a value of which only the SHA-256 of its canonical JSON is known, as an observer elsewhere sends it. */
export class Digest {
  constructor(readonly sha256: string) {
    if (!/^[0-9a-f]{64}$/.test(sha256)) throw new InvalidInputError('a digest is 64 lower-case hex digits');
  }
}

/** A tool's input, fixed at one moment: what is committed to, shown to reviewers and run are all this copy. */
export class ExactInput<Input = unknown> {
  private digest?: string;

  private constructor(
    readonly json: Json,
    /** The places at which `json` holds a Date's text. */
    private readonly dates: Path[],
  ) {}

  get sha256(): string {
    this.digest ??= digestJson(this.json);
    return this.digest;
  }

  /** Refuses what JSON would flatten, since two different inputs could then share one approval. */
  static of<Input>(input: Input): ExactInput<Input> {
    const dates: Path[] = [];
    const onlyDates: Convert = (value, path) => {
      if (!(value instanceof Date) || Number.isNaN(value.getTime())) {
        const kind = typeof value === 'number' ? value : (value as object).constructor?.name;
        throw new InvalidInputError(
          `The input must be JSON values and Dates, but ${['input', ...path].join('.')} is ${kind}`,
        );
      }
      dates.push([...path]);
      return value.toISOString();
    };
    return new ExactInput(copyAsJson(input, onlyDates), dates);
  }

  static parse<Input>(text: string): ExactInput<Input> {
    const { input, dates } = JSON.parse(text);
    return new ExactInput(input, dates);
  }

  /** Like `parse`, for text from a caller, whose list of Dates could name any place, even on a prototype. */
  static parseUntrusted(text: string): ExactInput {
    const findOwn = (parent: unknown, key: unknown): unknown =>
      typeof parent === 'object' && parent !== null && typeof key !== 'object' && Object.hasOwn(parent, key as string)
        ? (parent as Record<string, unknown>)[key as string]
        : undefined;
    try {
      const { input, dates } = JSON.parse(text);
      const namesText = (path: Path): boolean => typeof path.reduce(findOwn, input) === 'string';
      if (input !== undefined && dates.every(namesText)) return ExactInput.of(new ExactInput(input, dates).value());
    } catch (error) {
      if (error instanceof InvalidInputError) throw error;
    }
    throw new InvalidInputError('An exact input is the JSON text of {"input": …, "dates": [the path of each Date]}');
  }

  toString(): string {
    return JSON.stringify({ input: this.json, dates: this.dates });
  }

  /** A fresh copy, so that no policy or caller can change what runs. */
  value(): Input {
    const holder = { input: copyAsJson(this.json, String) };
    for (const path of this.dates) {
      const keys = ['input', ...path];
      const last = keys.pop() as string;
      const parent = keys.reduce(
        (object, key) => object[key] as Record<string, unknown>,
        holder as Record<string, unknown>,
      );
      parent[last] = new Date(parent[last] as string);
    }
    return holder.input as Input;
  }
}
