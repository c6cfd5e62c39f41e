from ...contract import Findings, Fix, Snapshot, check, fail, passed, problem, warn
from ...facts import Difference
from ...fixes.shell import pip_install, set_variables, unset_variable
from ...predict.cluster import UNSET, peers_of


@check("cluster.consistency", order=220, nodes="answering")
def consistency(facts: Snapshot) -> Findings:
    """The nodes agree in versions, in the model's files, and in the variables that choose for every rank.

    The odd node is the one that differs from most; in a tie, from the first.

    - `versions-differ`: vLLM, torch, NCCL or Python's minor release. It only warns for another build of one release.
    - `model-differs`: the configuration, or the number or size of the weights' files.
    - `launches-differ` (a warning): saved snapshots were taken for other parallel sizes, dtypes or lengths.
    - `variables-differ` (a warning): one of those in `checks/cluster.toml`. Under Ray, vLLM overwrites some of them
      with those of the node on which it is started.

    Of a node that runs no worker, as a head without GPUs, only vLLM and Python are compared, if it has vLLM.
    """
    peers = peers_of(facts)
    for difference in peers.differences:
        others = difference.example if difference.nodes == 1 else f"{difference.nodes} other nodes"
        summary = f"{difference.what} is {difference.own} here, and {difference.usual} on {others}."
        if difference.what.startswith(("NCCL_", "VLLM_")):
            summary = summary.removesuffix(".") + "; the ranks may wait for each other for ever."
            yield warn("variables-differ", summary, scope="launch", fixes=[_same_value(facts, difference)])
        elif difference.what.startswith("The launch"):
            fix = Fix("Give every node the same flags, but for its rank.")
            yield warn("launches-differ", summary, scope="launch", fixes=[fix])
        elif difference.what.startswith("The model"):
            fix = Fix(f"Copy the model again from {difference.example}, or pin it with --revision.")
            yield fail("model-differs", summary, scope="node", fixes=[fix])
        else:
            certain = difference.own.partition("+")[0] != difference.usual.partition("+")[0]
            yield problem(
                "versions-differ", summary, certain=certain, scope="install", fixes=_same_version(facts, difference)
            )
    yield passed("It agrees with the other nodes." if peers.nodes > 1 else "There is no other node to differ from.")


def _same_value(facts: Snapshot, difference: Difference) -> Fix:
    name, value = difference.what, difference.usual
    command = unset_variable(facts, name) if value == UNSET else set_variables(facts, **{name: value})
    return Fix("Give it the same value on every node, before Ray or vLLM starts there.", command)


def _same_version(facts: Snapshot, difference: Difference) -> list[Fix]:
    image = Fix("Run one image or environment on every node.")
    if difference.what != "vLLM" or "+" in difference.usual:
        return [image]
    return [Fix("Install the others' release on this node.", pip_install(facts, f"vllm=={difference.usual}")), image]
