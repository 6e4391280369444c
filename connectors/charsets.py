"""A response as text."""

from agentd.core.http import Response

decode = Response.text
