from ...contract import Findings, Snapshot, check
from ...predict.rehearsal import vouched_by


@check("model.tokenizer", needs="rehearsal", order=175, required_by_name=True)
def tokenizer(facts: Snapshot) -> Findings:
    """The tokenizer and the processor load, and suit the parsers. Only `--rehearse` judges this.

    - `tokenizer-unloadable`, `processor-unloadable`: their files are missing or damaged, or need untrusted code.
    - `parser-unsuited`: a tool or reasoning parser needs tokens that this tokenizer lacks.
    """
    return vouched_by(facts, "tokenizer", "vLLM loaded the tokenizer and the processor.")
