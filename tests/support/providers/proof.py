"""Scripts for the model's part in `agentd setup` and `agentd doctor`."""

from agentd.setup.probes import WORD
from tests.support.model import call, say

PROOF = (call("read_note"), call("report", word=WORD), say(f"It is {WORD}."))


def as_ollama(model, window, first, *rest):
    """Like Ollama, state the window only once a request has loaded the model."""

    def load(_):
        loaded = {"name": "scripted:latest", "model": "scripted:latest", "context_length": window}
        model.listings["/api/ps"] = {"models": [loaded]}
        return first

    listed = {"id": "scripted:latest", "object": "model", "created": 1, "owned_by": "library"}
    model.listings = {"/v1/models": {"object": "list", "data": [listed]}, "/api/ps": {"models": []}}
    model.script(load, *rest)
