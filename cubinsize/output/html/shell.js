// The start of every page's script: check the browser's features, and decode `data`.

async function decodeData(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

// These are the newest features in use. Without one, the page's notice stays.
const isSupported =
  "DecompressionStream" in window &&
  "ariaPressed" in Element.prototype &&
  CSS.supports("selector(:has(a))") &&
  CSS.supports("color", "color-mix(in oklab, red, blue)");
if (!isSupported) await new Promise(() => {});
getElement("too-old").remove();

const data = await decodeData(getElement("data").textContent);
