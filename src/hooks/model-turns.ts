import type { ModelTurn } from '../content/reports.ts';
import { InvalidInputError } from '../decision/errors.ts';
import { type AgentRun, currentRun } from './agent-run.ts';

/** Enough for agents that work side by side in one run, without keeping every prompt of a long one. */
const TURNS_KEPT = 32;

export interface TurnEnd extends ModelTurn {
  callIds?: unknown[];
}

/** One request to a model. Only its first end counts. */
export class OpenTurn {
  private ended = false;

  constructor(
    private readonly run: AgentRun,
    private readonly start: ModelTurn,
  ) {}

  end({ callIds = [], ...end }: TurnEnd): void {
    if (this.ended) return;
    this.ended = true;
    const { decision, turns } = this.run;
    const turn = { ...this.start, ...end };
    decision?.modelCompleted(turn);
    if (callIds.length > 0 && turns.push({ turn, callIds }) > TURNS_KEPT) turns.shift();
  }

  /** Ends the turn as failed if `work` throws. */
  async watch<T>(work: () => PromiseLike<T> | T): Promise<T> {
    try {
      return await work();
    } catch (error) {
      this.end({ error: error || new Error() });
      throw error;
    }
  }

  /** Ends the turn as failed, unless its stream got as far as a proper end. */
  cut(error: unknown = new ModelStreamCut()): void {
    this.end({ error });
  }
}

class ModelStreamCut extends Error {}

/** Undefined outside a run, where nothing is recorded. */
export function openTurn(start: ModelTurn): OpenTurn | undefined {
  const run = currentRun();
  return run && new OpenTurn(run, start);
}

/** The turn that asked for a call. A resumed call has none: its turn was recorded when it was first made. */
export function turnOf(callId: string | undefined): ModelTurn | undefined {
  return currentRun()?.turns.findLast(({ callIds }) => !callId || callIds.includes(callId))?.turn;
}

/** The same model with some methods replaced. The rest still run on the original, which may have private fields. */
export function replaceMethods<Model extends object>(model: Model, methods: Record<string, unknown>): Model {
  if (typeof model !== 'object') throw new InvalidInputError('recordModel takes a model object, not the name of one');
  return new Proxy(model, {
    get(target, key) {
      if (Object.hasOwn(methods, key)) return methods[key as string];
      const value = Reflect.get(target, key);
      return typeof value === 'function' && key !== 'constructor' ? value.bind(target) : value;
    },
  });
}
