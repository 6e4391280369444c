"""Telling a source's kind in the command, which spares the daemon the loading of every kind."""

from functools import partial

from agentd.cli.client import Json
from agentd.config.home import Home
from agentd.config.loading import load_settings
from agentd.core.fetching import Fetching
from agentd.setup.probes import Prober
from agentd.watch.previewing.recognising import surest

DEADLINE = 120


async def recognise(readings: list[str], options: Json) -> tuple[str, str]:
    home = Home.find()
    prober, settings = Prober(home, DEADLINE), load_settings(home.config)
    if options.keys() & {"method", "body"}:  # what a GET would find says nothing
        return "page", readings[-1]

    def unstored(secret: str) -> str:
        prober.unproven[reference := f"secret:typed-{len(prober.unproven)}"] = secret
        return reference

    access = {name: value for name, value in options.items() if name in Fetching.model_fields}
    access = Fetching.swap_secrets(access, unstored)

    return await surest(readings, access, partial(prober.run, settings))
