"""One step of set-up, or one part of the doctor, in a process that ends with it.

So the libraries that a proof loads never stay in the daemon. It reads a pickled job from the daemon
and writes JSON: `{"answer"}`, or `{"error", "code"}`.
"""

import json
import pickle
import re
import sys
from contextlib import redirect_stdout
from typing import Any

from agentd.config.home import Home
from agentd.core.errors import AgentdError
from agentd.setup import editing, probes
from agentd.setup.asking import Unattended
from agentd.setup.doctor import Doctor
from agentd.setup.forms import Forms

PATIENCE = 60  # seconds for each proof but a model's
_FLAG = re.compile(r" \(--[\w-]+\)| with --[\w-]+")  # the command's way to give what is missing


def outcome(home: Home, job: str, given: dict[str, Any]) -> dict[str, Any]:
    forms = Forms(home, Unattended())
    is_model = job == "model" or given.get("part") == "models"
    forms.prober.deadline = seconds = probes.DEADLINE if is_model else PATIENCE
    try:
        if job == "doctor":
            doctor = Doctor(home, seconds, given["status"], given["models"])
            return {"answer": doctor.examine(given["part"])}
        if job == "remove":
            editing.remove(home, **given)
        else:
            getattr(forms, job)(**given)
        return {"answer": forms.ask.said}
    except (AgentdError, OSError) as error:
        said = _FLAG.sub("", forms.prober.scrub(str(error)))
        return {"error": said, "code": getattr(error, "code", "conflict")}


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):  # a plug-in may print
        result = outcome(*pickle.load(sys.stdin.buffer))
    json.dump(result, sys.stdout)
