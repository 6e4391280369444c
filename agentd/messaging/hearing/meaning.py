"""What a message on a channel does: decide, answer an alert, answer a Task, or go to the chat."""

from collections.abc import Sequence

from agentd.core.channels import Incoming
from agentd.core.errors import AgentdError, Invalid
from agentd.core.messages import Message
from agentd.gate import approvals
from agentd.gate.queries import count_pending_approvals, current_mode, pending_approvals
from agentd.gate.rows import Action, Approval
from agentd.messaging import buttons, channels, chat, commands, phone, routing
from agentd.messaging.hearing import answers, last_said, words
from agentd.messaging.hearing.files import Arrived
from agentd.messaging.hearing.words import Short
from agentd.messaging.life import stages, timing
from agentd.messaging.queries import post_at
from agentd.messaging.rows import ChannelState, ChatMessage, Notification
from agentd.runs import control, decisions
from agentd.runs.rows import Run
from agentd.runtime import Runtime
from agentd.store.db import Tx
from agentd.support.text import clip, printable
from agentd.tasks import tasks
from agentd.tasks.rows import Task
from agentd.watch.rows import Loop

LONGEST = 50_000
_FOR_A_LOOP = ("/repair", "/resume")
_LATE = "Your answer came late, so nothing was done. If it is for this, send it as a reply: "
SPOKEN = "(voice note) "
_MISHEARD = "I may mishear, so a voice note decides nothing. Press or type your answer: "
UNKNOWN_MESSAGE = (
    "I have no record of that message, so nothing was decided. If I asked twice, use the newer one."
)
ONLY_ALERTS = 'This chat only carries alerts. To say that you have seen one, answer it with "ack".'


class Hearing:
    """One message from the person whom a channel is paired with."""

    def __init__(
        self,
        runtime: Runtime,
        tx: Tx,
        channel: ChannelState,
        incoming: Incoming,
        saved: list[Arrived],
        is_late: bool,
    ) -> None:
        self.runtime, self.tx, self.channel, self.incoming = runtime, tx, channel, incoming
        self.saved = saved  # what became of its files
        # Marked so, a transcript is no command, decision or short reply, and the model is warned.
        self.text = clip(SPOKEN * incoming.spoken + incoming.text.strip(), LONGEST)
        self.is_press = bool(incoming.button) or incoming.decision is not None
        self.is_bare = not (incoming.about or self.is_press)
        self.is_adrift = self.is_bare and is_late  # it may be older than the last thing said
        post = (
            last_said.on(tx, channel) if self.is_bare else post_at(tx, channel.id, incoming.about)
        )
        ids = [post.notification, *post.others] if post else []
        # What it may answer: one notification, or those of a digest.
        self.told = [told for id in ids if (told := tx.maybe(Notification, id))]
        self.about = self.told[0] if self.told and not self.is_bare else None
        # Words that come with a file or a forwarded text are about that.
        is_alone = not (incoming.files or (incoming.quoted and not self.about))
        reaction = {True: "yes", False: "no", None: ""}[incoming.decision]
        self.said = incoming.button or reaction or (self.text if is_alone else "")

    def act(self) -> None:
        try:
            if self.is_press and not self.about:  # such as one that went out just before a crash
                self._press_unknown()
            elif routing.is_guest(self.runtime.settings, self.channel.name):
                self._as_guest()
            elif not (
                self._review() or self._decide() or self._tell_task() or self._answer_alert()
            ):
                self._chat()
        except AgentdError as error:
            self._answer(phone.worded(f"That did not work: {error}."), self.told)

    def _press_unknown(self) -> None:
        """The alarm that nothing can be stored has no row, and its switches must work even so."""
        mode = commands.stop_in(self.incoming.button)
        if not mode or routing.is_guest(self.runtime.settings, self.channel.name):
            self._answer(UNKNOWN_MESSAGE)
            return
        control.set_mode(self.runtime, self.tx, mode)
        self._answer(Message(plain=f"agentd is {current_mode(self.tx)}.", buttons=[phone.RESUME]))

    def _answer(self, said: str | Message, about: Sequence[Notification] = ()) -> None:
        """A further short reply then means what this one is `about`."""
        message = Message(plain=said) if isinstance(said, str) else said
        reply = channels.answer(self.runtime.settings, self.channel, message)
        reply.follows = (about[0].follows or about[0].id) if len(about) == 1 else None
        self.tx.add(reply)

    def _as_guest(self) -> None:
        short = words.short(self.said)
        if short and short.word in ("ack", "seen") and self._answer_alert():
            return
        if self.incoming.button or not self.is_press:  # a reaction needs no answer
            self._answer(ONLY_ALERTS, self.told)

    def _decide(self) -> bool:
        tx, approved = self.tx, words.decision(self.said)
        asking = stages.meant(tx, self.told[0]) if self.told else None
        if not (asking and asking.approval):
            return False
        approval = tx.get(Approval, asking.approval)
        is_open = approval.state == "pending" and tx.now < approval.expires
        if self.incoming.spoken:
            return is_open and self._ask_to_type(approval, asking)
        if approved is None:
            return is_open and self._refuse(approval)
        if approval.state != "pending" and self.is_bare:
            return False
        if not is_open:
            self._answer(approvals.too_late(tx, approval))
        elif self.is_bare and count_pending_approvals(tx) > 1:
            self._answer("Several approvals are open. Reply to the one that you mean.")
        elif self.is_adrift:
            again = Message(plain=_LATE + approval.summary, buttons=[buttons.YES, buttons.NO])
            self._answer(again, [asking])
        else:
            decisions.decide(tx, approval, approved)  # the message itself will show it
        return True

    def _ask_to_type(self, approval: Approval, asking: Notification) -> bool:
        """Whether the voice note was only a yes or a no. Any more is for the chat too."""
        is_all = words.decision(self.incoming.text) is not None
        if is_all or words.refuses(self.incoming.text):
            again = Message(plain=_MISHEARD + approval.summary, buttons=[buttons.YES, buttons.NO])
            self._answer(again, [asking])
        return is_all

    def _refuse(self, approval: Approval) -> bool:
        """A reply that begins with a no denies, and whoever asked gets its words."""
        if not (self.about and words.refuses(self.text)):
            return False
        tx = self.tx
        decisions.decide(tx, approval, False, self.text)
        # A Loop reads no comment, and none holds a file. Then the chat gets the message too.
        return bool(self.said) and not tx.get(Run, tx.get(Action, approval.action).run).loop

    def _review(self) -> bool:
        """Each open request comes again, with its buttons."""
        if self.said.casefold() != "/review":
            return False
        pending = pending_approvals(self.tx, approvals.MOST_REVIEWED)
        for approval in pending:
            approvals.ask_again(self.tx, approval, self.channel.id)
        return bool(pending)

    def _tell_task(self) -> bool:
        about, text, tx = self.about, self.text, self.tx
        task = tx.get(Task, about.task) if about and about.task else None
        is_words = text and not text.startswith("/") and not self.saved and not self.is_press
        if not (about and task and task.open_question(about.id) and is_words):
            return False
        tx.cause = tx.add(ChatMessage(role="owner", text=printable(text), about=about.id)).id
        is_alone = len(self.told) == 1  # a message that held several does not say which is meant
        tasks.tell(tx, self.runtime.settings, task, text, about=about if is_alone else None)
        self._answer(f"Passed to Task {task.name}.")
        return True

    def _answer_alert(self) -> bool:
        settings, short = self.runtime.settings, words.short(self.said)
        if self.told and answers.asks_which(self.told[0]):
            short = short or words.choice(self.said)
        if not (short and self._is_whole(short)):
            return False
        posts = self._candidates(short)
        if short.word not in ("ack", "seen", "details") and posts and self._is_crowded():
            self._answer("Several alerts came together, so reply to the one that you mean.")
        elif len(posts) > 1:
            lines = (
                f'"ack {stages.names(self.tx, a)[0]}" for {stages.headline(a)}'
                for [a] in posts[-10:]
            )
            self._answer("\n".join(["Several alerts wait. Reply to one, or say", *lines]))
        elif posts and self.is_adrift and short.word != "details" and not short.loop:
            self._answer(_LATE + stages.headline(stages.meant(self.tx, posts[0][0])), posts[0][:1])
        elif posts:
            self.told = posts[0]
            self._answer(answers.give(self.tx, settings, self.channel, short, self.told), self.told)
        return bool(posts)

    def _is_whole(self, short: Short) -> bool:
        """Not so "snooze the feed until Monday". A mistyped time is, and gets its error."""
        if short.word != "snooze" or not short.rest or short.rest.startswith("until "):
            return True
        try:
            timing.snooze_end(short.rest, self.tx.now, self.runtime.settings.zone)
        except Invalid:
            return False
        return True

    def _candidates(self, short: Short) -> list[list[Notification]]:
        """What it may mean. Each is what one post carried."""
        tx, told = self.tx, self.told
        if self.incoming.button and short.word != "seen":
            return [told]
        if short.loop:
            waiting = last_said.unanswered(tx, self.channel)
            return [[a] for a in waiting if short.loop in map(str.casefold, stages.names(tx, a))]
        last = [told] if answers.fits(tx, short, told) else []
        if self.is_bare and (short.word == "ack" or (short.word == "seen" and last)):
            waiting = last_said.unanswered(tx, self.channel)
            loops = {stages.meant(tx, each).loop for each in told}
            is_all = last and all(alert.loop in loops for alert in waiting)
            return last if is_all else [[alert] for alert in waiting]
        return last

    def _is_crowded(self) -> bool:
        alert = stages.meant(self.tx, self.told[0])
        return self.is_bare and last_said.is_crowded(self.tx, self.channel, alert)

    def _name(self, alert: Notification) -> str:
        return self.tx.name_of(Loop, alert.loop) or ""

    def _chat(self) -> None:
        about, channel = self.about, self.channel.id
        text = self._command() or ("" if self.is_press else self.text)
        if self.incoming.button and not text:
            self._answer("That message has no such button, so nothing was done.")
        # What the owner quotes of a stored notification is in the conversation already.
        quoted = "" if about else clip(self.incoming.quoted, LONGEST)
        if text or quoted or self.saved:
            id = stages.meant(self.tx, about).id if about else None
            chat.receive(
                self.runtime,
                self.tx,
                text,
                channel=channel,
                about=id,
                quoted=quoted,
                files=self.saved,
            )

    def _command(self) -> str:
        """That of a button on the stored message, for the Loop that the message is about."""
        said, offered = self.said, [b.word for each in self.told[:1] for b in each.message.buttons]
        if not (said.startswith("/") and said in offered):
            return ""
        name = self._name(stages.meant(self.tx, self.told[0]))
        is_for_agent = not self.is_press and current_mode(self.tx) != "running"
        return f"{said} {name}".strip() if said in _FOR_A_LOOP and not is_for_agent else said
