from ...contract import Finding, Findings, Fix, Snapshot, check, fail, passed, problem, warn
from ...facts import BadVariable
from ...fixes.shell import rename_variable, unset_variable
from ...predict.build import switch


@check("launch.environment", needs="environment", order=70)
def environment(facts: Snapshot) -> Findings:
    """The installed vLLM can read its variables.

    From 0.11.1 the engine evaluates every variable that it knows, so one bad value ends any start. Kubernetes sets
    `VLLM_PORT=tcp://...` in every pod once the namespace has a service named `vllm`.

    - `bad-variable`: not the number or choice that vLLM's code for it needs. It only warns where vLLM reads the
      variable just when a feature needs it.
    - `removed-variable`: this vLLM refuses to start while it is set.
    - `unknown-variable`: warns of a name that is close to a real one. Under `--fail-on-environ-validation` any unknown
      `VLLM_*` name fails.
    """
    found = facts.environment
    yield from (_bad(facts, variable) for variable in found.bad)
    for name, near in found.unknown.items():
        fixes = [Fix(f"Rename it to {near}.", rename_variable(facts, name, near))] if near else []
        fixes.append(Fix("Unset it.", unset_variable(facts, name)))
        summary = f"This vLLM does not know {name}" + (f"; did you mean {near}?" if near else ".")
        if facts.launch.settings.fail_on_environ_validation:
            evidence = ["--fail-on-environ-validation makes that an error."]
            yield fail("unknown-variable", summary, scope="launch", evidence=evidence, fixes=fixes)
        elif near:
            yield warn("unknown-variable", summary, scope="launch", evidence=["It has no effect."], fixes=fixes)
    ignored = [f"It ignores {', '.join(found.unknown)}."] if found.unknown else []
    yield passed("This vLLM can read the variables that are set.", evidence=ignored)


def _bad(facts: Snapshot, variable: BadVariable) -> Finding:
    name, fixes = variable.name, [Fix("Unset it, or correct it.", unset_variable(facts, variable.name))]
    if variable.expected is None:
        return fail("removed-variable", f"This vLLM refuses to start while {name} is set.", scope="launch", fixes=fixes)
    if variable.value.startswith("tcp://"):
        fixes.append(
            Fix("Kubernetes sets it for a service of that name. Turn that off in the pod.", "enableServiceLinks: false")
        )
    has_own_core = facts.launch.kind != "script" or (
        switch(facts, "VLLM_ENABLE_V1_MULTIPROCESSING") is not False and facts.launch.executor != "external_launcher"
    )
    certain = variable.read_at_every_start or (facts.environment.engine_reads_all and has_own_core)
    return problem(
        "bad-variable",
        f"{name} is '{variable.value}', and vLLM needs {variable.expected}" + ("." if certain else " if it reads it."),
        certain=certain,
        scope="launch",
        fixes=fixes,
    )
