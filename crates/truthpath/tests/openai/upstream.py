"""Calls a server of its own with OpenAI's client, directly and through `serve --upstream`."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import openai

CALL = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
REPLY = "The tower is old. Just 77 bees fly."
first_chunk_arrived = threading.Event()


class Upstream(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_known = self.headers["Authorization"] == "Bearer sk-own"
        kind = "text/event-stream" if asked.get("stream") else "application/json"
        self.send_response(200 if is_known else 401)
        self.send_header("Content-Type", kind)
        self.end_headers()
        if not is_known:
            self.wfile.write(
                b'{"error": {"message": "No such key", "code": "bad_key"}}'
            )
            return
        calls = asked["messages"][-1]["role"] == "user"
        end = "tool_calls" if calls else "stop"
        head = {"id": "up-1", "created": 1, "model": asked["model"]}
        if not asked.get("stream"):
            message = {"tool_calls": [CALL]} if calls else {"content": REPLY}
            message |= {"role": "assistant"}
            choice = {"index": 0, "message": message, "finish_reason": end}
            whole = head | {"object": "chat.completion", "choices": [choice]}
            self.wfile.write(json.dumps(whole).encode())
            return
        deltas = [{"content": REPLY[:7]}, {"content": REPLY[7:]}]
        deltas = [{"tool_calls": [CALL | {"index": 0}]}] if calls else deltas
        for delta in [*deltas, {}]:
            choice = {
                "index": 0,
                "delta": delta,
                "finish_reason": None if delta else end,
            }
            chunk = head | {"object": "chat.completion.chunk", "choices": [choice]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            # A service that held the stream back would wait here for ever.
            assert first_chunk_arrived.wait(60)
        self.wfile.write(b"data: [DONE]\n\n")


def answers(url, messages):
    client = openai.OpenAI(
        base_url=url, api_key="sk-own", _strict_response_validation=True
    )
    ask = {"model": "gpt-4o", "messages": messages}
    ask["tools"] = [{"type": "function", "function": {"name": "look"}}]
    found = [client.chat.completions.create(**ask).model_dump()]
    first_chunk_arrived.clear()
    for chunk in client.chat.completions.create(**ask, stream=True):
        first_chunk_arrived.set()
        found.append(chunk.model_dump())
    try:
        client.with_options(api_key="other").chat.completions.create(**ask)
    except openai.AuthenticationError as error:
        found.append(error.body)
    return found


server = HTTPServer(("127.0.0.1", 0), Upstream)
threading.Thread(target=server.serve_forever, daemon=True).start()
direct = f"http://127.0.0.1:{server.server_port}/v1"
command = [sys.argv[1], "serve", "--detector", "d", "--port", "0", "--upstream", direct]
service = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
try:
    guarded = next(line for line in service.stderr if "Listening" in line).split()[-1]
    question = [{"role": "user", "content": "Where is the tower?"}]
    looked = [
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "Page 3."},
    ]
    for messages in question, question + looked:
        found = answers(f"{guarded}/v1", messages)
        whole, streamed = (found[at].pop("truthpath") for at in (0, -2))
        assert found == answers(direct, messages) and found[-1]["code"] == "bad_key"
        assert whole == streamed
        if messages is question:
            assert "no text" in whole["error"]
        else:
            assert [span["flagged"] for span in whole["spans"]] == [False, True]
finally:
    service.kill()
print("passed")
