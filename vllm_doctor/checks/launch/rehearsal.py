from ...contract import Findings, Fix, Skip, Snapshot, check, fail, passed
from ...predict.rehearsal import STEPS, refusal_evidence


@check("launch.rehearsal", needs="rehearsal", order=365, required_by_name=True)
def rehearsal(facts: Snapshot) -> Findings:
    """With `--rehearse`, vLLM's own code takes the launch, up to where it would allocate its cache and listen.

    A refusal whose message we know is reported under the check that names its cause. An error that the rehearsal
    itself may have caused never fails: this check then skips, and the report lists that step as not judged.

    - `refused`: vLLM raised an error that no other check names. With assumed hardware it only warns of a fault
      of this machine, such as a full disk.
    """
    played = facts.rehearsal
    if played.refusal:
        yield fail(
            "refused",
            f"vLLM refuses this launch while {STEPS[played.refusal.step]}.",
            scope="install" if played.refusal.step == "imports" else "launch",
            evidence=refusal_evidence(played.refusal),
            fixes=[Fix("Change what vLLM's message names, and rehearse again.")],
        )
    elif played.went_through:
        ranks = [f"Ranks played: {', '.join(str(rank.number) for rank in played.ranks)}."] * (len(played.ranks) > 1)
        steps = f"Steps: {', '.join(played.played)}."
        yield passed("vLLM's own code took this launch. No kernel was run.", evidence=[steps, *ranks])
    else:
        raise Skip(" ".join(each.why for each in played.unplayed))
