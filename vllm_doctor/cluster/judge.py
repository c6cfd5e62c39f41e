"""From a cluster's nodes to one report."""

import functools
from collections import Counter
from collections.abc import Sequence

from ..deadline import Deadline
from ..facts import Install, Launch, Peers
from ..judge import cleaned, results_of
from ..policy import Policy
from ..registry import Registry
from ..render.host_line import host_line
from ..report import WORST_FIRST, Report, Result
from ..rules import scope
from ..rules.parallel import placed_by
from ..safe_text import cleaner
from ..snapshot import Snapshot, Unknown
from ..spelling import plural
from .nodes import Node, peers

_KINDS_SHOWN = 3
# What matters on a node that runs no worker.
_OF_A_BYSTANDER = ("cluster.nodes", "cluster.consistency")


def judge_cluster(nodes: Sequence[Node], registry: Registry, policy: Policy, deadline: Deadline) -> Report:
    clean = functools.cache(cleaner())
    results: list[Result] = []
    counted: list[Result] = []
    notes = dict.fromkeys(policy.notes)
    for node, standing in zip(nodes, peers(nodes), strict=True):
        facts = _in_cluster(node, standing)
        spared = _spared(node, registry)
        own = [cleaned(each, clean, clean(node.name)) for each in results_of(facts, registry, policy, deadline, spared)]
        results += own
        if scope.kind_of(facts) != "elsewhere":
            counted += [each for each in own if each.id not in spared]
        notes |= dict.fromkeys(scope.notes(facts) if node.works and not node.absence else ())
    order = {check_id: position for position, check_id in enumerate(registry.checks)}
    results.sort(key=lambda result: (WORST_FIRST.index(result.status), order.get(result.id, 0)))
    return Report(
        results=tuple(results),
        blocking=tuple(dict.fromkeys(policy.blocking(counted))),
        exit_status=policy.exit_status(counted),
        host=clean(_hosts(nodes)),
        notes=tuple(map(clean, notes)),
        nodes=tuple(clean(node.name) for node in nodes),
    )


def _in_cluster(node: Node, standing: Peers) -> Snapshot:
    """A launch that names no placer is judged as if Ray were one, so that only `gpu.count` speaks of that."""
    entries = dict(node.facts.entries)
    launch = entries.get("launch")
    if isinstance(launch, Launch) and launch.given and standing.nodes > 1:
        is_local = (
            not placed_by(launch) and launch.settings.nnodes == 1 and launch.settings.data_parallel_size_local is None
        )
        if is_local and launch.workers > standing.most_gpus:
            entries["launch"] = launch._replace(executor="ray")
            standing = standing._replace(asks_for_no_placer=True)
    if node.failures is not None and not node.ray_address:
        entries["port"] = Unknown("The server will listen on the node where it is started.")
    return Snapshot(entries | {"peers": standing})


def _spared(node: Node, registry: Registry) -> dict[str, str]:
    """The checks that do not apply to this node, with the reason."""
    if node.absence:
        return {each: "This node gave no facts." for each in registry.checks if each != "cluster.nodes"}
    if not node.works:
        install = node.facts.entries.get("install")
        starts_engine = node.ray_address and isinstance(install, Install) and install.vllm
        judged = (*_OF_A_BYSTANDER, *(["cluster.network"] if starts_engine else []))
        return {each: "This node has no GPU, and runs no worker." for each in registry.checks if each not in judged}
    return {}


def _hosts(nodes: Sequence[Node]) -> str:
    def kind(node: Node) -> str:
        return "no answer" if node.absence else host_line(node.facts) if node.works else "no GPU"

    kinds = Counter(map(kind, nodes)).most_common()
    shown = [f"{plural(count, 'node')}: {line}." for line, count in kinds[:_KINDS_SHOWN]]
    rest = sum(count for _, count in kinds[_KINDS_SHOWN:])
    return " ".join(shown) + (f" {rest} more." if rest else "")
