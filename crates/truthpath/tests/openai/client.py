"""Calls a running service with OpenAI's client. The detector is in the folder `d`."""

import json
import subprocess
import sys

import openai

url, key, binary = sys.argv[1:]
# With strict validation, a response that departs from the client's own types is an error.
client = openai.OpenAI(
    base_url=url, api_key=key, max_retries=0, _strict_response_validation=True
)
(model,) = client.models.list()
messages = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Where is the tower?"},
    {"role": "assistant", "content": "In Zürich."},
    {"role": "user", "content": [{"type": "text", "text": "Is it old?"}]},
]
ask = {"model": model.id, "messages": messages, "extra_body": {"context": "Page 3."}}

whole = client.chat.completions.create(**ask)
reply = whole.choices[0].message.content
assert reply and whole.usage.completion_tokens > 0
row = json.dumps({"messages": messages, "context": "Page 3.", "reply": reply})
detect = subprocess.run(
    [binary, "detect", "--detector", "d"],
    input=row.encode(),
    capture_output=True,
    check=True,
)
line = json.loads(detect.stdout)
assert (whole.truthpath["p_correct"], whole.truthpath["spans"]) == (
    line["p_correct"],
    line["spans"],
)

chunks = list(client.chat.completions.create(**ask, stream=True))
assert (
    len(chunks) > 3
    and "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == reply
)
assert chunks[-1].choices[0].finish_reason == whole.choices[0].finish_reason
assert chunks[-1].truthpath == whole.truthpath

for caller, more, refusal in [
    (client, {"n": 2}, openai.BadRequestError),
    (client, {"model": "gpt-4o"}, openai.NotFoundError),
    (client.with_options(api_key="other"), {}, openai.AuthenticationError),
]:
    try:
        caller.chat.completions.create(**ask | more)
    except refusal as error:
        assert error.type == "invalid_request_error"
    else:
        raise AssertionError(f"no {refusal.__name__}")
print("passed")
