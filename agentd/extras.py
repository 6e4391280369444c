from agentd.core.extras import require as require
