"""Running the probes under one deadline."""

import functools
import threading
from collections.abc import Iterable, Iterator, Mapping

from ..base.codec import encode
from ..base.deadline import Deadline, Job, Overdue, Task
from ..base.errors import UsageError, describe
from ..contract import Probe, ProbeBroke, Skip, Snapshot
from ..facts import Source
from ..facts.snapshot import FACT_TYPES, Unknown
from ..probes.context import Context, Subject

# These only read files, so they run whatever checks are chosen.
_ALWAYS = ("host", "interpreter", "launch", "install", "source", "binaries", "driver_files")
# Their children work while the files are read.
_WITH_A_CHILD = ("driver", "toolkit")
_PATIENCE = 0.15


def collect(probes: Mapping[str, Probe], wanted: Iterable[str], subject: Subject, deadline: Deadline) -> Snapshot:
    running = _RunningProbes(probes, subject, deadline)
    names, cache = _chosen(probes, wanted, subject), running.context.cache
    with running.context.children.ended_afterwards():
        cache.load(deadline)
        interpreter = running.start("interpreter")
        for name in filter(names.__contains__, _WITH_A_CHILD):
            running.start(name)
        # Nearly all the others need this one, which may take a child.
        interpreter.ends_within(deadline.left / 10)
        running.run_in_turn(names)
        running.wait_for_interpreter()
        facts = running.snapshot(names)
        cache.save(deadline)
        return facts


def collect_in_this_thread(
    probes: Mapping[str, Probe], wanted: Iterable[str], subject: Subject, deadline: Deadline
) -> Snapshot:
    """For one of many launches or releases, where starting threads would take longer than the probes do."""
    running = _RunningProbes(probes, subject, deadline, in_this_thread=True)
    with running.context.children.ended_afterwards():
        return running.snapshot(_chosen(probes, wanted, subject))


def _chosen(probes: Mapping[str, Probe], wanted: Iterable[str], subject: Subject) -> list[str]:
    asked = {"deep": subject.deep, "rehearsal": subject.rehearse}
    chosen = {*_ALWAYS, *wanted}
    return [name for name in probes if name in chosen or asked.get(name)]


class _RunningProbes(Mapping[str, object]):
    """The facts while they are gathered: asking for one starts its probe and waits for it."""

    def __init__(
        self, probes: Mapping[str, Probe], subject: Subject, deadline: Deadline, in_this_thread: bool = False
    ) -> None:
        self._probes, self._deadline, self._in_this_thread = probes, deadline, in_this_thread
        self._jobs: dict[str, Job[object]] = {}
        self._lock = threading.RLock()
        self.context = Context(subject, Snapshot(self), deadline)

    def snapshot(self, names: list[str]) -> Snapshot:
        facts = {name: self[name] for name in names}
        facts |= {name: self[name] for name in self if name not in facts}  # A probe may have asked for another.
        if isinstance(source := facts["source"], Source):
            facts["source"] = source._replace(lost=tuple(sorted({*source.lost, *self.context.lost_signs()})))
        return Snapshot(facts)

    def start(self, name: str) -> Job[object]:
        with self._lock:
            if name in self._jobs:
                return self._jobs[name]
            work = functools.partial(self._run, self._probes[name])
            is_ours = self._in_this_thread and name in FACT_TYPES  # A plug-in's probe may hang.
            job = self._jobs[name] = Job(work) if is_ours else Task(work)
        if is_ours:
            job.run()
        return job

    def run_in_turn(self, names: list[str]) -> None:
        """Threads that share the GIL only slow each other, so the probes get one each only once one is held up."""

        def one_by_one() -> None:
            for name in names:
                job = Job(functools.partial(self._run, self._probes[name]))
                with self._lock:
                    is_ours = self._jobs.setdefault(name, job) is job
                if is_ours:
                    job.run()

        turns, started = Task(one_by_one), 0
        while len(self._jobs) > started:
            started = len(self._jobs)
            if turns.ends_within(min(_PATIENCE, self._deadline.left / 10)):
                return
        for name in names:
            self.start(name)

    def wait_for_interpreter(self) -> None:
        """A `--python` that is no Python is the user's mistake, not a fact about the host."""
        try:
            self.start("interpreter").result(self._deadline.left)
        except UsageError:
            raise
        except Exception:
            return

    def _run(self, probe: Probe) -> object:
        value = probe.function(self.context)
        return value if probe.name in FACT_TYPES else encode(value)

    def __getitem__(self, name: str) -> object:
        job = self.start(name)
        try:
            return job.result(self._deadline.left)
        except Skip as reason:
            return Unknown(str(reason))
        except ProbeBroke as reason:
            return Unknown(str(reason), broke=True)
        except Overdue:
            seconds = self._deadline.seconds
            return Unknown(f"the probe '{name}' had not finished after {seconds:g} s; is a file system stalled?", True)
        except Exception as error:
            return Unknown(f"the probe '{name}' broke: {describe(error)}", broke=True)

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._jobs))

    def __len__(self) -> int:
        return len(self._jobs)
