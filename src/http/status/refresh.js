/* Swaps in the live parts of the page, so that what is typed, opened or scrolled to stays. It is served as one line. */
setInterval(async () => {
  const stale = document.getElementById("stale");
  try {
    const reply = await fetch(location.href, { headers: { accept: "text/html" }, signal: AbortSignal.timeout(25000) });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (reply.status >= 500 || !fresh.getElementById("lists")) throw new Error("no page");
    for (const opened of document.querySelectorAll("details[open]")) fresh.getElementById(opened.id)?.toggleAttribute("open");
    for (const id of ["top", "pauses", "lists"]) document.getElementById(id).replaceChildren(...fresh.getElementById(id).childNodes);
    document.title = fresh.title;
    stale.hidden = true;
  } catch {
    stale.hidden = false;
  }
}, 30000);
