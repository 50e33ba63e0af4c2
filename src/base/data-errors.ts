/** Something that the operator must put right. Nothing was changed, and the message says what to do. */
export class DataError extends Error {
  override readonly name: string = "DataError";
}

/** Bytes in a file that no crash explains. */
export class DamageError extends DataError {
  override readonly name = "DamageError";

  constructor(file: string, offset: number, what: string) {
    super(`${file} is damaged at offset ${offset}: ${what}`);
  }
}
