// Samples that are dropped again. They must stay in the batch that they first came in.

import { caution } from "./dom.js";
import { count, counted } from "./text.js";

/** `known` is what `knownIds` gave. */
export function knownNotices(known, ids, noun) {
  const n = ids.filter((id) => known.ids.has(id)).length;
  return [
    n > 0 && caution(`The model already has ${n === ids.length ? "all" : count(n)} of these ${counted(ids.length, noun)}. `,
      "Those keep their metadata, and so their batch, and are not doubled. A label that you have changed since is corrected."),
    !known.complete && caution("Earlier samples are still being learnt. Any of those that you send again will take this batch's metadata."),
  ];
}

/** A sample that is sent again without metadata keeps what it had. */
export const metadataFor = (known, id, metadata) => (known.ids.has(id) ? {} : metadata);
