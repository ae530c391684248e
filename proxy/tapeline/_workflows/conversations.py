"""Finds conversations across runs, and reads only the runs that can hold a piece of them."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from tapeline_addons._conversations import text
from tapeline_addons._conversations.clues import Clues
from tapeline_addons._conversations.grouping import (
    Conversation,
    Grouping,
    clues_of,
    is_of_a_service,
    lasting_clues,
)
from tapeline_addons._conversations.placement import AFTERMATH
from tapeline_addons._conversations.splicing import time_of
from tapeline_addons._matching.roles import Roles
from tapeline_store._errors import NoSuchRun
from tapeline_store._run import Run, RunInfo

from .._project.catalog import Catalog

#: Object storage lists runs by their start, and one that began this long before may still have been open.
LONGEST_RUN = timedelta(days=1)


def is_served(info: RunInfo) -> bool:
    """Only a recorder's own runs can hold pieces of one conversation. An extract is a copy of some."""
    return bool(info.named_by and not info.extract_of)


def runs_with(catalog: Catalog, infos: Sequence[RunInfo], wanted: str) -> list[RunInfo]:
    catalog.infos(min((one.started for one in infos), default=None))
    likely = map(catalog.load, catalog.holding(infos, lambda _: [text.words(wanted)]))
    return [run.info for run in likely if any(text.has_phrase(run, step, wanted) for step in run.steps)]


class Search:
    """The runs that have been read so far, and the way to the others."""

    def __init__(self, catalog: Catalog, roles: Roles, gap: timedelta, *, follows: bool) -> None:
        """If it `follows` a conversation into other runs, that is across a silence of up to `gap`."""
        self._follows = follows
        self._catalog, self._roles, self._gap = catalog, roles, gap
        #: By the run's id.
        self.steps: dict[str, list[Clues]] = {}
        self._lasting: dict[str, list[Clues]] = {}
        #: The runs that have been read, or seen to be of no concern.
        self._known: set[str] = set()

    def add(self, run: Run) -> list[Clues]:
        if run.info.id not in self.steps:
            self.steps[run.info.id] = clues_of(run, self._roles.is_background)
        return self.steps[run.info.id]

    def add_origin(self, run: Run) -> bool:
        """Reads the run that holds the program's start-up calls. False if that is gone."""
        try:
            if run.info.origin and is_of_a_service(run):
                origin = self._catalog.load(self._catalog.find(run.info.origin))
                self._lasting[origin.info.id] = lasting_clues(origin, self._roles.is_background)
        except NoSuchRun:
            return False
        return True

    def around(self, wanted: Sequence[Clues]) -> Grouping:
        """A grouping in which the conversations of these steps are whole."""
        # What was open beside these steps is needed in any case, and saves a round.
        more = self._holding_more(None, [Conversation([one]) for one in wanted])
        while True:
            for info in more:
                self.add(self._catalog.load(info))
            read = self._lasting | self.steps
            grouping = Grouping(
                (step for steps in read.values() for step in steps), {*self._known, *self.steps}
            )
            # A step that has no conversation yet may find its turn in the part before.
            found = {grouping.conversation_of.get(one) or Conversation([one]) for one in wanted}
            if not (more := self._holding_more(grouping, found)):
                return grouping

    def _holding_more(self, grouping: Grouping | None, every: Iterable[Conversation]) -> list[RunInfo]:
        if not (found := [one for one in every if self._follows and is_served(one.steps[0].run.info)]):
            return []
        infos = self._catalog.infos(time_of(min(one.span[0] for one in found)) - self._gap - LONGEST_RUN)
        self._known.update(one.id for one in infos)
        unread = [one for one in infos if is_served(one) and one.id not in self.steps]
        beside = [info for info in unread if any(_was_open_beside(info, one) for one in found)]
        if not grouping:
            return beside
        gap, keys = self._gap.total_seconds(), {one: grouping.keys(one) for one in found}

        def near(info: RunInfo) -> list[Conversation]:
            return [one for one in found if _overlaps(info, one.span[0] - gap, one.span[1] + gap)]

        others = [info for info in unread if info not in beside and near(info)]
        return beside + self._catalog.holding(
            others, lambda info: (key for one in near(info) for key in keys[one])
        )


def _was_open_beside(info: RunInfo, conversation: Conversation) -> bool:
    """Whether the same program was also writing this run during one of its steps, or near one."""
    is_by_address = info.named_by in ("address", "user")
    return any(
        # A statement has no trace id, and so is in another run than the calls that have one.
        (info.program == one.program or (is_by_address and one.run.info.named_by == "trace"))
        and _overlaps(info, one.start[0] - AFTERMATH, one.end[0] + AFTERMATH)
        for one in conversation.steps
    )


def _overlaps(info: RunInfo, start: float, end: float) -> bool:
    return info.started.timestamp() <= end and start <= info.ended.timestamp()
