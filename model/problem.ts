import { LIMITS } from './limits';
import { shortened, withFullStop } from './text';

export interface FieldError {
  /** The path of the field, such as `spec.instance.cpu`; empty for the document as a whole. */
  field: string;
  message: string;
}

/** An RFC 9457 problem document. */
export interface Problem {
  type: string;
  title: string;
  status: number;
  detail: string;
  errors?: FieldError[];
}

/** A request that was refused or could not be served, with the HTTP status that says which. */
export class TenureError extends Error {
  override readonly name = 'TenureError';

  constructor(
    readonly status: number,
    message: string,
    readonly errors: FieldError[] = [],
  ) {
    super(message);
  }

  static invalid(errors: FieldError[]): TenureError {
    const shown = errors
      .slice(0, LIMITS.errorsShown)
      .map(({ field, message }) => ({ field: shortened(field, 300), message }));
    const more = errors.length - shown.length;
    if (more > 0) shown.push({ field: '', message: `and ${more} more` });
    return new TenureError(400, shown.map(describeFieldError).join('; '), shown);
  }
}

/** Joins the first few errors of many documents, one to a line. */
export function firstLines(faults: string[]): string {
  const most = 2 * LIMITS.errorsShown;
  return [
    ...faults.slice(0, most),
    ...(faults.length > most ? [`and ${faults.length - most} more`] : []),
  ].join('\n');
}

export function describeFieldError({ field, message }: FieldError): string {
  return field ? `${field}: ${message}` : message;
}

/**
 * Returns an error's message. It falls back to the code, because a connection that fails at every address of a name has
 * no message.
 */
export function messageOf(error: unknown): string {
  return String((error as Error | undefined)?.message ?? error) || String(codeOf(error));
}

/** The system's code for a failed call, such as `ENOENT`. */
export function codeOf(error: unknown): unknown {
  return (error as { code?: unknown } | undefined)?.code;
}

const SENTENCE_LENGTH = 1_000;

/** An error as one sentence of bounded length. */
export function sentenceOf(error: unknown): string {
  return withFullStop(messageOf(error).trim().slice(0, SENTENCE_LENGTH));
}
