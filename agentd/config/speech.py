"""What the `[models.speech]` table may hold."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import Field, field_validator

from agentd.config.accounts import url_with
from agentd.core.fields import Duration, SecretRef, Strict, matching
from agentd.support.units import parse_duration

TABLE = "models.speech"
LOCAL = "whisper/"
_NAMES = re.compile(r"(?i)whisper|transcri|parakeet|voxtral|sensevoice|\b(asr|stt)\b")

_Language = Annotated[str, matching("[a-z]{2,3}|auto", "write a code such as `en`, or `auto`")]


class SpeechSettings(Strict):
    model: str = Field(
        min_length=1, description="`openai/NAME` on a server, or `whisper/NAME` on this computer"
    )
    api_base: Annotated[str, url_with("http", "https")] | None = Field(
        None, description="the server's URL, if not OpenAI's"
    )
    api_key: SecretRef | None = Field(None, description="a secret")
    language: _Language = Field("auto", description="what you speak, such as `en`")
    usd_per_minute: float | None = Field(None, ge=0, description="the price of a minute of sound")
    timeout: Duration = Field("5m", description="the time for one recording")

    @field_validator("timeout")
    @classmethod
    def _leaves_time(cls, timeout: str) -> str:
        if not parse_duration(timeout):
            raise ValueError("give a limit above 0, such as 5m")
        return timeout

    @property
    def is_local(self) -> bool:
        return self.model.startswith(LOCAL)


def transcribes(models: Mapping[str, Any], chat_keys: Collection[str]) -> bool:
    """Whether the table `speech` is for that. A chat model may have any name, this one too."""
    if not isinstance(table := models.get("speech"), dict):
        return False
    keys, own = table.keys(), SpeechSettings.model_fields.keys()
    if keys & (own - set(chat_keys)):
        return True
    lists = (each.get("fallbacks") for each in models.values() if isinstance(each, dict))
    is_fallback = any(isinstance(names, list) and "speech" in names for names in lists)
    is_chat = is_fallback or keys & (set(chat_keys) - own)
    return not is_chat and bool(_NAMES.search(str(table.get("model"))))
