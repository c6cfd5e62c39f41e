from ...contract import Findings, Snapshot, check
from ...predict.rehearsal import vouched_by


@check("launch.features", needs="rehearsal", order=75, required_by_name=True)
def features(facts: Snapshot) -> Findings:
    """The packages, classes and files that the flags name are there. Only `--rehearse` judges this.

    - `package-missing`: a loader, a connector, a quantization or a drafting method needs a package that is absent.
    - `class-missing`: a logits processor, scheduler, worker, middleware or plug-in cannot be imported.
    - `file-missing`: a TLS file or a chat template is not there.
    - `feature-unsupported`: the model or the back end lacks a feature that a flag turns on.
    """
    return vouched_by(facts, "server", "What the flags name is there.")
