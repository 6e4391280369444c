"""One try at an action: the gate's decision, the tool's work, and the outcome in the ledger."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from datetime import timedelta

from agentd.core.effects import Need
from agentd.core.errors import AgentdError, Ambiguous, Refused, Transient, Unwritable
from agentd.core.tools import Image, Tool, Warned
from agentd.devices.contract import Offline
from agentd.devices.queries import device_named
from agentd.gate import addresses, bounds, ledger, policy
from agentd.gate.action_queries import keep_images
from agentd.gate.rows import Action, ActionState
from agentd.runs import lifecycle
from agentd.runs.rows import Run
from agentd.runtime import Runtime
from agentd.store.db import Tx
from agentd.support.text import one_line
from agentd.support.units import backoff
from agentd.tasks.rows import Task
from agentd.tools import results, toolbox, unattended
from agentd.tools.files.lending import LendingScope
from agentd.tools.scope import RowTool, Scope

log = logging.getLogger(__name__)
MOST_ATTEMPTS = 6
FIRST_RETRY, LONGEST_RETRY = timedelta(seconds=5), timedelta(minutes=10)


def scope_of(runtime: Runtime, run: Run, action: Action) -> Scope:
    task = runtime.db.get(Task, run.task) if run.task else None
    configured = map(addresses.host_of, runtime.settings.service_urls)
    named = addresses.private_hosts(runtime.db, task, [])
    if run.loop and (tool := unattended.tools(runtime.settings).get(action.tool)):
        named = unattended.fixed_hosts(tool, toolbox.arguments_of(action))
    services = runtime.services([*named, *configured])
    if bounds.narrowed(runtime.db, task, "accounts"):
        kept = {
            table: {
                n: a
                for n, a in getattr(services.settings, table).items()
                if bounds.allows(runtime.db, task, "accounts", n)
            }
            for table in ("mail", "calendars", "forges", "mcp")
        }
        services = replace(services, settings=services.settings.model_copy(update=kept))
    return LendingScope(services, action.key, runtime, run, task)


@dataclass
class Attempt:
    scope: Scope
    action: Action

    async def advance(self, tool: Tool[Scope]) -> None:
        """Take the action as far as it can go now.

        `started` is committed before the tool touches the world. So an action that is found
        started was interrupted, and is reconciled and not simply made again.
        """
        if self.action.state == "started":
            await self._recover(tool, "agentd was stopped in the middle of it")
            return
        need: Need | None = None
        try:
            need = await tool.assess(self.scope)
            if isinstance(tool, RowTool):
                await self._apply(tool, need)
                return
            async with self._write() as tx:
                if not self._admitted(tx, tool, need):
                    return
                ledger.start(tx, self.action)
        except Unwritable:
            raise  # the action stays as it was
        except AgentdError as error:
            await self._fail(error, need)
        else:
            await self._perform(tool)

    async def abandon(self, error: AgentdError) -> None:
        """The call cannot be made. If it had begun, its tool is gone and cannot reconcile it."""
        if self.action.state == "started" and self.action.reaches_outside:
            await self._doubt("it was interrupted, and its tool is no longer there")
        else:
            await self._fail(error)

    def _write(self) -> AbstractAsyncContextManager[Tx]:
        return self.scope.runtime.store.write(self.action.id)

    def _is_still(self, tx: Tx, state: ActionState) -> bool:
        """Its Run may have been ended, or the owner may have decided, since it was read."""
        return tx.get(Action, self.action.id).state == state

    def _admitted(self, tx: Tx, tool: Tool[Scope], need: Need) -> bool:
        if not self._is_still(tx, "intended"):
            return False
        ledger.describe(tx, self.action, need)
        admission = policy.admit(tx, self.action, tool, need, self.scope.runtime.settings)
        if admission == "asked":
            lifecycle.park(tx, tx.get(Run, self.action.run))
        return admission == "admitted"

    async def _apply(self, tool: RowTool, need: Need) -> None:
        """A tool that changes only rows commits them with its result, and needs no `started`."""
        scope, action = self.scope, self.action
        if type(tool).prepare is not RowTool.prepare:
            async with self._write() as tx:
                if not self._admitted(tx, tool, need):
                    return
            try:
                await tool.prepare(scope)
            except Unwritable:
                raise
            except AgentdError:
                async with self._write() as tx:
                    tx.set(action, source="outside")  # the error may quote what it read
                raise
        async with self._write() as tx:
            if self._admitted(tx, tool, need):
                # Done first, since a tool that ends the Run withdraws the actions that are left.
                ledger.finish(tx, action, "done", "")
                with scope.runtime.traces.tool(action) as answered:
                    answered(result := tool.apply(tx, scope))
                warned = isinstance(result, Warned)
                tx.set(action, result=results.fitted(scope, action, result), warned=warned)

    async def _perform(self, tool: Tool[Scope]) -> None:
        runtime = self.scope.runtime
        began = runtime.now()
        try:
            with runtime.traces.tool(self.action) as answered:
                parts = await tool.perform_parts(self.scope)
                result, images = results.split(runtime.db, self.action, parts)
                answered(result)
        except Offline as error:
            await self._await_device(error, unsent=True)
        except Ambiguous as error:
            await self._recover(tool, str(error))
        except Transient as error:
            await self._try_later(error)
        except AgentdError as error:
            await self._fail(error)
        except Exception as error:
            log.exception("the tool %s crashed", self.action.tool)
            await self._recover(tool, f"the tool crashed ({type(error).__name__})")
        else:
            warned = any(isinstance(part, Warned) for part in parts)
            await self._succeed(result, images, runtime.now() - began, warned)

    async def _recover(self, tool: Tool[Scope], why: str) -> None:
        """Find out what an interrupted action did."""
        happened: bool | None = False
        if self.action.effect != "read":
            try:
                async with asyncio.timeout(60):
                    happened = await tool.reconcile(self.scope)
            except Offline as error:
                await self._await_device(error)
                return
            except (AgentdError, TimeoutError):
                happened = None
        if happened:
            await self._succeed("Done. It was interrupted, but it took effect.")
        elif happened is False:
            await self._try_later(Transient(why, timedelta(0)))
        elif self.action.effect == "own":
            await self._fail(Ambiguous(f"{why}; it may have been done in part"))
        else:
            await self._doubt(why)

    async def _succeed(
        self,
        result: str,
        images: Sequence[Image] = (),
        took: timedelta = timedelta(0),
        warned: bool = False,
    ) -> None:
        result = results.fitted(self.scope, self.action, result)
        async with self._write() as tx:
            ledger.finish(tx, self.action, "done", result)
            tx.set(self.action, warned=warned)
            keep_images(tx, self.action.id, [image.data for image in images])
            run = tx.get(Run, self.action.run)
            tx.set(run, seconds=run.seconds + took.total_seconds())

    async def _fail(self, error: AgentdError, need: Need | None = None) -> None:
        """The model hears why, unless a Device is only offline."""
        if isinstance(error, Offline):
            await self._await_device(error)
            return
        result = results.fitted(self.scope, self.action, f"Error: {error}")
        async with self._write() as tx:
            if need:  # the write that described it was undone by the error
                ledger.describe(tx, self.action, need)
            ledger.finish(
                tx, self.action, "denied" if isinstance(error, Refused) else "failed", result
            )

    async def _doubt(self, why: str) -> None:
        async with self._write() as tx:
            if self._is_still(tx, "started"):
                ledger.doubt(tx, self.action, one_line(tx.scrubbed(why), 300))
                lifecycle.park(tx, tx.get(Run, self.action.run))

    async def _try_later(self, error: Transient) -> None:
        """Nothing happened. A change is tried again after a wait, and a read just once more."""
        action = self.action
        if action.attempts >= (MOST_ATTEMPTS if action.reaches_outside else 2):
            await self._fail(error)
            return
        wait = error.retry_after
        if wait is None:
            wait = backoff(action.attempts, FIRST_RETRY, LONGEST_RETRY)
        async with self._write() as tx:
            if self._is_still(tx, "started"):
                why = one_line(tx.scrubbed(str(error)), 300)
                ledger.try_again(tx, action, why)
                if action.reaches_outside and wait:
                    run = tx.get(Run, action.run)
                    lifecycle.delay(tx, run, f"another try of {action.tool} ({why})", tx.now + wait)

    async def _await_device(self, error: Offline, unsent: bool = False) -> None:
        """The Device's return resumes the Run."""
        name = error.device
        async with self._write() as tx:
            run = tx.get(Run, self.action.run)
            if run.state != "ready":
                return
            if unsent:
                ledger.unstart(tx, self.action, str(error))
            if error.retry_after:
                lifecycle.delay(tx, run, f"device {name} to finish", tx.now + error.retry_after)
            elif device_named(tx, name) and not self.scope.runtime.links.online(name):
                lifecycle.park(tx, run, f"device {name} to come online", device=name)
