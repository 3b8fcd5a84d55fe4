// A2A's `SendStreamingMessage` over JSON-RPC. A browser's `EventSource` cannot POST, so this uses `fetch`.

/** Sends a message, and yields each event: an object with `task`, `statusUpdate` or `artifactUpdate`. */
export async function* sendStreamingMessage(endpoint, token, message) {
  const headers = { "Content-Type": "application/json", "A2A-Version": "1.0" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "SendStreamingMessage", params: { message } });
  const response = await fetch(endpoint, { method: "POST", headers, body }).catch(() => {
    // A browser does not tell a page whether the server is down or refuses the page's origin.
    throw new Error(`No answer from ${endpoint}. Is \`muster serve --allow-origin ${location.origin}\` running?`);
  });
  if (!response.headers.get("Content-Type")?.startsWith("text/event-stream")) {
    const refusal = await response.json().catch(() => null);
    throw new Error(refusal?.error?.message ?? `${endpoint} answered with HTTP ${response.status}, and no stream.`);
  }
  for await (const data of serverSentEvents(response.body)) {
    const { result, error } = JSON.parse(data);
    if (error) throw new Error(error.message);
    yield result;
  }
}

/** Yields the data of each event. Other lines, such as ids and keep-alive comments, are passed over. */
async function* serverSentEvents(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinishedLine = "";
  let data = [];
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = read.value.split("\n");
    lines[0] = unfinishedLine + lines[0];
    unfinishedLine = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data:")) {
        data.push(line.slice("data:".length));
      } else if (line.trim() === "" && data.length > 0) {
        yield data.join("\n");
        data = [];
      }
    }
  }
}
