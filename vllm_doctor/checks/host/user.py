from ...contract import Findings, Fix, Snapshot, check, fail, passed
from ...fixes.shell import set_variables
from ...predict.build import installed_vllm


@check("host.user", needs="user", order=125, live=True, required_by_name=True)
def user(facts: Snapshot) -> Findings:
    """The user has a name, if torch asks for one.

    - `user-without-name`: the id is not in `/etc/passwd`, as under `runAsUser`, OpenShift or `docker run --user`, and
      neither `USER` nor `LOGNAME` is set. Before 2.13, torch then dies in `getpass` as it names its cache.
    """
    installed_vllm(facts)
    if facts.user.torch_needs_name:
        yield fail(
            "user-without-name",
            f"The user id {facts.user.uid} has no name, and this torch needs one for its cache's folder.",
            scope="launch",
            evidence=["It ends in 'KeyError: getpwuid(): uid not found'."],
            fixes=[Fix("Give it any.", set_variables(facts, USER="vllm"))],
        )
    yield passed("The user has a name." if facts.user.has_name else "The user has no name, and this torch needs none.")
