from ...contract import Findings, Fix, ProbeBroke, Snapshot, check, fail, passed, warn
from ...predict.cluster import peers_of


@check("cluster.nodes", order=10, needs_engine=False, nodes="all")
def nodes(facts: Snapshot) -> Findings:
    """Each node of the cluster answers.

    - `node-hangs`: Ray counts it as alive, and it ran no task by the deadline. vLLM would wait for it.
    - `node-lost`: its task failed, or it died while it was examined.
    - `node-dead` (a warning): it died earlier, and no live node has its address. One that was shut down in order, as by
      the autoscaler, is not listed.
    """
    absence = peers_of(facts).absence
    if absence is None:
        yield passed("This node answered.")
        return
    fixes = [Fix("Look at its raylet's log, then start Ray there again or take it out.", "ray status")]
    if absence.kind == "broke":
        raise ProbeBroke(f"the doctor broke on this node: {absence.detail}")
    if absence.kind == "dead":
        yield warn(
            "node-dead", "This node has died, so its GPUs are gone.", scope="node", evidence=absence.detail, fixes=fixes
        )
    elif absence.kind == "hangs":
        fixes.append(Fix("If it is only slow, raise --timeout."))
        yield fail(
            "node-hangs", "This node did not answer in time.", scope="node", evidence=absence.detail, fixes=fixes
        )
    else:
        yield fail("node-lost", "This node could not run its task.", scope="node", evidence=absence.detail, fixes=fixes)
