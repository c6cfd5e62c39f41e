"""Arguments that parse, and that vLLM then refuses. Each counts only if the installed source has its test."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ...facts import ArgumentFault, Settings
from ...rules.parallel import world_size
from ..source_tree import ENGINE_ARGUMENTS, SERVER_ARGUMENTS, SourceTree

_PARALLEL = ("config/parallel.py", "config.py")
_SCHEDULER = ("config/scheduler.py", "config.py")


class _Given(NamedTuple):
    values: Mapping[str, Any]
    settings: Settings

    def has(self, name: str) -> bool:
        return bool(self.values.get(name))

    def is_below(self, name: str, limit: int | str) -> bool:
        """False unless both are numbers."""
        value, other = self.values.get(name), self.values.get(limit) if isinstance(limit, str) else limit
        return isinstance(value, int) and isinstance(other, int) and value < other

    @property
    def workers(self) -> int:
        return world_size(self.settings) * self.settings.data_parallel_size

    @property
    def numbers(self) -> Mapping[str, object]:
        """As they were given. No text is, as it could be a secret."""
        given = {name: value for name, value in self.values.items() if isinstance(value, int)}
        return defaultdict(lambda: "no number", {**self.settings._asdict(), **given, "workers": self.workers})


class _Conflict(NamedTuple):
    """`sign` is a piece of vLLM's test, in the first of `files` that exists. `detail` may name a `{number}`."""

    detail: str
    advice: str
    holds: Callable[[_Given], object]
    files: tuple[str, ...] = (ENGINE_ARGUMENTS,)
    sign: str = ""


_CONFLICTS = (
    _Conflict(
        "--enable-auto-tool-choice needs --tool-call-parser.",
        "Name the parser for this model's tool calls.",
        lambda given: given.has("enable_auto_tool_choice") and not given.has("tool_call_parser"),
        SERVER_ARGUMENTS,
        "--enable-auto-tool-choice requires",
    ),
    _Conflict(
        "--enable-log-outputs needs --enable-log-requests.",
        "Give both, or neither.",
        lambda given: (
            given.has("enable_log_outputs") and not {"enable_log_requests", "disable_log_requests"} & set(given.values)
        ),
        SERVER_ARGUMENTS,
        "--enable-log-outputs requires",
    ),
    _Conflict(
        "A parallel size is below 1: "
        "-tp {tensor_parallel_size}, -pp {pipeline_parallel_size}, -dp {data_parallel_size}.",
        "Use 1 for no parallelism.",
        lambda given: any(given.is_below(f"{kind}_parallel_size", 1) for kind in ("tensor", "pipeline", "data")),
    ),
    _Conflict(
        "--max-model-len is {max_model_len}, which is below 1.",
        "Leave it out to get the model's own length.",
        lambda given: given.is_below("max_model_len", 1) and given.values["max_model_len"] != -1,
    ),
    _Conflict(
        "--hf-overrides is no JSON object.",
        "Write it in braces, and the whole in single quotes.",
        lambda given: given.has("hf_overrides") and isinstance(given.values["hf_overrides"], str),
        sign="union_dict_and_str",
    ),
    _Conflict(
        "--max-num-batched-tokens is {max_num_batched_tokens}, below the {max_num_seqs} of --max-num-seqs.",
        "Allow at least one token for each sequence.",
        lambda given: given.is_below("max_num_batched_tokens", "max_num_seqs"),
        _SCHEDULER,
        "self.max_num_batched_tokens < self.max_num_seqs",
    ),
    _Conflict(
        "--max-cpu-loras is {max_cpu_loras}, below the {max_loras} of --max-loras.",
        "Raise it, or leave it out.",
        lambda given: given.has("enable_lora") and given.is_below("max_cpu_loras", "max_loras"),
        ("config/lora.py", "config.py"),
        "self.max_cpu_loras < self.max_loras",
    ),
    _Conflict(
        "--data-parallel-size-local is {data_parallel_size_local}, and there are only {data_parallel_size} in all.",
        "Give the number of all replicas as --data-parallel-size.",
        lambda given: (given.settings.data_parallel_size_local or 0) > given.settings.data_parallel_size,
        _PARALLEL,
        "self.data_parallel_size_local > self.data_parallel_size",
    ),
    _Conflict(
        "--data-parallel-rank is {data_parallel_rank}, and there are only {data_parallel_size} replicas.",
        "Number the replicas from 0.",
        lambda given: 1 < given.settings.data_parallel_size <= (given.settings.data_parallel_rank or 0),
        _PARALLEL,
        "self.data_parallel_rank < self.data_parallel_size",
    ),
    _Conflict(
        "--data-parallel-external-lb needs --data-parallel-rank.",
        "Give this replica's rank.",
        lambda given: (
            given.settings.data_parallel_external_lb
            and (given.settings.data_parallel_rank, given.settings.nnodes) == (None, 1)
        ),
        sign="self.data_parallel_external_lb",
    ),
    _Conflict(
        "--data-parallel-hybrid-lb needs --data-parallel-size-local.",
        "Give the number of replicas on this node.",
        lambda given: (
            given.has("data_parallel_hybrid_lb")
            and given.settings.data_parallel_rank is None
            and (given.settings.data_parallel_size_local, given.settings.nnodes) == (None, 1)
        ),
        sign="self.data_parallel_hybrid_lb",
    ),
    _Conflict(
        "--enable-eplb needs --enable-expert-parallel, and more than one worker.",
        "Give those too, or remove it.",
        lambda given: given.has("enable_eplb") and (not given.has("enable_expert_parallel") or given.workers == 1),
        _PARALLEL,
        "enable_expert_parallel must be True to use EPLB",
    ),
    _Conflict(
        "--nnodes does not go with the Ray executor.",
        "Remove --nnodes: Ray places the workers by itself.",
        lambda given: given.settings.nnodes > 1 and given.values.get("distributed_executor_backend") == "ray",
        _PARALLEL,
        "nnodes > 1 can only be set",
    ),
    _Conflict(
        "The workers, {workers} in all, cannot be shared evenly among the {nnodes} of --nnodes.",
        "Make the product of the parallel sizes a multiple of --nnodes.",
        lambda given: given.workers % given.settings.nnodes,
        sign="world_size % self.nnodes",
    ),
    _Conflict(
        "--node-rank is {node_rank}, and --nnodes is only {nnodes}.",
        "Number the nodes from 0.",
        lambda given: (
            given.settings.nnodes > 1 and given.has("node_rank") and not given.is_below("node_rank", "nnodes")
        ),
        sign="self.node_rank < self.nnodes",
    ),
)


def conflicts(values: Mapping[str, Any], settings: Settings, tree: SourceTree) -> Iterator[ArgumentFault]:
    given = _Given(values, settings)
    for conflict in _CONFLICTS:
        if conflict.holds(given) and conflict.sign in tree.read(*conflict.files):
            yield ArgumentFault("conflict", conflict.detail.format_map(given.numbers), conflict.advice)
