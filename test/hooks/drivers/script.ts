export const USAGE = { inputTokens: 11, outputTokens: 7 };

/**
 * Every driver has the same shape.
 *
 * - `define({ name, schema, execute, confirm })` gives the arguments that follow the options of `guardTool` and
 *   `observeTool`, and `plain` makes the framework's own tool from them. `confirm` asks for the framework's approval.
 * - `run({ tools, turns, stream, ...runOptions })` runs the real loop with a model that makes each turn's calls,
 *   `{ id, name, input }`, and then ends. It gives `seen`, the tool results that the model last got, `paused`,
 *   and `resume(approved)`.
 */
export class Script {
  seen = [];
  private next = 0;

  constructor(private readonly turns) {}

  /** Takes the tool results in the model's request, and gives the calls to make. */
  answer(results) {
    this.seen = results.map(parsed);
    const turn = this.turns[this.next++] ?? [];
    if (turn instanceof Error) throw turn;
    return turn;
  }
}

export function parsed(result) {
  try {
    return typeof result === 'string' ? JSON.parse(result) : result;
  } catch {
    return result;
  }
}
