import { MAX_FAULTS } from './limits.js';

/** A file that cannot be read or changed. The other files are still dealt with. */
export class InputError extends Error {
  /** The faults further down in the same file. */
  later: InputError[] = [];

  constructor(
    message: string,
    readonly file: string,
    readonly line?: number,
    /** What was read, if it was not text. */
    readonly bytes?: Buffer,
  ) {
    super(message);
  }

  describe(): string {
    return `${this.file}${this.line === undefined ? '' : `:${this.line}`}: ${this.message}`;
  }
}

/** The faults of one file, as far as they are worth listing. */
export class Faults {
  readonly errors: InputError[] = [];

  static areTooMany(errors: readonly InputError[]): boolean {
    return errors.length >= MAX_FAULTS;
  }

  /** Whether the rest of the file is not worth reading. */
  get isFull(): boolean {
    return Faults.areTooMany(this.errors);
  }

  add(errors: readonly InputError[]): void {
    for (const error of errors) {
      if (this.isFull) return;
      this.errors.push(error);
      if (!Faults.areTooMany(this.errors)) continue;
      this.errors.push(new InputError(`${MAX_FAULTS} faults are the limit, so the rest is not read`, error.file));
    }
  }

  throwAny(): void {
    const [first, ...later] = this.errors;
    if (first) throw Object.assign(first, { later });
  }
}
