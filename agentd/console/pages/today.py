"""What is going on, at a glance."""

from datetime import datetime

from agentd.console.pages.review import decisions
from agentd.console.routes import Ask, page
from agentd.core.settings import Settings
from agentd.maintenance.operations import status
from agentd.messaging.queries import notifications_page
from agentd.messaging.views import notification
from agentd.shapes import Json
from agentd.store.db import Db, Span


@page("")
async def today(db: Db, settings: Settings, now: datetime, ask: Ask) -> Json:
    latest = notifications_page(db, Span(5), kind="news")
    news = [notification(db, settings, now, row) for row in latest]
    return {**await ask(status), "waiting": decisions(db, 3), "news": news}
