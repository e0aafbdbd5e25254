// Ids that come from a file's content. The model matches one of this form to a sample with the same content, whichever
// way that came: see data/samples/identity.py.

export async function idOfFile(file) {
  let [a, b] = [0x811c9dc5, 0x9e3779b9];
  const bytes = new Uint8Array(await file.arrayBuffer());
  for (let i = 0; i < bytes.length; i++) {
    a = Math.imul(a ^ bytes[i], 0x01000193);
    b = Math.imul((b << 13) | (b >>> 19), 0x85ebca6b) ^ a;
  }
  return `auto-${[a, b].map((half) => (half >>> 0).toString(16).padStart(8, "0")).join("")}`;
}
