"""The settings for backups and retention."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from agentd.core.errors import Invalid
from agentd.core.fields import Strict, checked_by
from agentd.support.units import parse_duration


def _a_day_or_more(text: str) -> None:
    if parse_duration(text) < timedelta(days=1):
        raise Invalid("write a duration of at least 1d")


Days = Annotated[str, checked_by(_a_day_or_more)]


class BackupSettings(Strict):
    every: Days = Field("1d", description="how often a backup is made")
    keep: int = Field(7, ge=0, description="how many stay; 0 turns scheduled backups off")


class RetentionSettings(Strict):
    bodies: Days = Field("30d", description="how long events and tool results keep their text")
    history: Days = Field("90d", description="how long finished work stays, with its files")
