// Which label each dropped image gets. Folders are read as `liveforest push` reads them.

const partsOf = ({ path }) => path.split("/");

/** The name of the one folder that was dropped, if it has folders of images in it. */
export function rootOf(images) {
  const [root] = partsOf(images[0]);
  const isRoot = images.every((image) => partsOf(image).length > 1 && partsOf(image)[0] === root) && images.some((image) => partsOf(image).length > 2);
  return isRoot ? root : null;
}

/** {classes, outside}. `classes` maps each class folder's name to its images, however deep they lie in it, and "" to
 *  images that came in no folder. With a root, the class folders are those in it, and images beside them are `outside`. */
export function readFolders(images, root) {
  const classes = new Map(), outside = [], below = (image) => partsOf(image).slice(root === null ? 0 : 1);
  for (const image of images) {
    const parts = below(image), label = parts.length > 1 ? parts[0].normalize() : "";
    if (!label && root !== null) outside.push(image);
    else if (classes.has(label)) classes.get(label).push(image);
    else classes.set(label, [image]);
  }
  const isNested = [...classes.values()].flat().every((image) => below(image).length > 2);
  if (isNested && [...classes.keys()].some((label) => label.toLowerCase() === "train")) {
    throw new Error("These folders are sets, such as train and test, which would become the labels. Drop the folder train.");
  }
  return { classes: new Map([...classes].sort(([a], [b]) => a.localeCompare(b))), outside };
}
