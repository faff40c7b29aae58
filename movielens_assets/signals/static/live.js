// These functions keep a served page up to date.

const POLL_MILLISECONDS = 1000;
const TIMEOUT_MILLISECONDS = 2500;

/** Wait until the next poll is due, and for as long as the tab is hidden. */
async function waitForNextPoll() {
  do {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
  } while (document.hidden);
}

/** Keep showing whether the server answers. A suspended one accepts a request, but never answers it. */
async function watchConnection() {
  const status = byId("live");
  while (true) {
    const reply = await fetch("alive", { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) }).catch(() => null);
    status.textContent = reply?.ok ? "live" : "disconnected";
    status.className = status.textContent;
    status.hidden = false;
    await waitForNextPoll();
  }
}

/** Keep asking the server for data that is newer than `version`, and pass it to `onData`. */
async function followLogs(version, onData) {
  while (true) {
    const reply = await fetch(`data?${version}`)
      .then((response) => response.json())
      .catch(() => null);
    // Redrawing in the middle of a drag would lose the zoom that the user is making.
    const isDragging = document.querySelector(".dragcover") !== null;
    if (reply?.data && !isDragging) {
      version = reply.version;
      await onData(reply.data);
    }
    await waitForNextPoll();
  }
}
