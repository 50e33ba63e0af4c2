/** Lists that are read bit by bit while the server goes on. They are not exact to one moment. */

export type Groups<Key, Item> = Iterable<readonly [Key, Iterable<Item>]>;

/** Iterating a Set or Map takes in what is added meanwhile, and might never end. */
export function* bounded<T>(collection: (Iterable<T> & { readonly size: number }) | undefined): Generator<T> {
  let left = collection?.size ?? 0;
  for (const item of collection ?? []) {
    if (left-- === 0) return;
    yield item;
  }
}

export function* mapped<T, U>(items: Iterable<T>, convert: (item: T) => U): Generator<U> {
  for (const item of items) yield convert(item);
}
