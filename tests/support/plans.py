"""Reads a Task's plan from a request, as a model would."""

import re


def next_item(request):
    """The last word on it counts: the record's, and then that of each `finish_item`."""
    named = re.findall(r"(?:Items to do next:\n- |Next: )([^;\n]+)|No item is left", request.text)
    return named[-1] if named else ""
