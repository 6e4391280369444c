"""A database that refuses chosen writes."""

from contextlib import asynccontextmanager

from agentd import worker
from agentd.core.errors import Unwritable


def refuse_write(runtime, patch, is_chosen):
    """Roll back each write whose finished `Tx` is chosen. Workers try again without a pause."""
    real = runtime.store.write

    @asynccontextmanager
    async def unsteady(cause=None):
        async with real(cause) as tx:
            yield tx
            if is_chosen(tx):
                raise Unwritable("cannot write to the database (database is locked)")

    patch.setattr(runtime.store, "write", unsteady)
    patch.setattr(worker, "PAUSE_AFTER_FAULT", 0)
