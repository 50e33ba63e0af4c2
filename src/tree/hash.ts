/** A quick 32-bit hash. Snapshots store digests made with it, so it is part of the file format. */

export function mix(hash: number, word: number): number {
  const mixed = Math.imul(hash ^ word, 0x9e3779b1);
  return mixed ^ (mixed >>> 15);
}

export function hashBytes(seed: number, view: DataView, start: number, length: number): number {
  let hash = mix(seed, length);
  let at = start;
  const end = start + length;
  for (; at + 4 <= end; at += 4) hash = mix(hash, view.getInt32(at, true));
  for (; at < end; at++) hash = mix(hash, view.getUint8(at));
  return mix(hash, 0);
}

/** As `hashBytes` with the seed 0, and it copies the bytes in the same pass. */
export function copyAndHash(from: DataView, start: number, to: DataView, at: number, length: number): number {
  let hash = mix(0, length);
  let done = 0;
  // As in `copyBytes`, more words to a round spare checks of the views.
  for (; done + 8 <= length; done += 8) {
    const first = from.getInt32(start + done, true);
    const second = from.getInt32(start + done + 4, true);
    to.setInt32(at + done, first, true);
    to.setInt32(at + done + 4, second, true);
    hash = mix(mix(hash, first), second);
  }
  for (; done + 4 <= length; done += 4) {
    const word = from.getInt32(start + done, true);
    to.setInt32(at + done, word, true);
    hash = mix(hash, word);
  }
  for (; done < length; done++) {
    const byte = from.getUint8(start + done);
    to.setUint8(at + done, byte);
    hash = mix(hash, byte);
  }
  return mix(hash, 0);
}
