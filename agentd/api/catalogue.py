"""Every operation. Importing a concept's module declares those that it holds."""

import agentd.devices.operations
import agentd.documents.operations
import agentd.gate.operations
import agentd.maintenance.operations
import agentd.memory.operations
import agentd.messaging.life.operations
import agentd.messaging.operations
import agentd.models.operations
import agentd.runs.operations
import agentd.secrets.keeping
import agentd.secrets.operations
import agentd.setup.operations
import agentd.tasks.operations
import agentd.watch.judging.operations
import agentd.watch.operations
import agentd.watch.previewing.operations
import agentd.watch.tagged
import agentd.watch.values.operations  # noqa: F401
from agentd.operation import OPERATIONS

__all__ = ["OPERATIONS"]
