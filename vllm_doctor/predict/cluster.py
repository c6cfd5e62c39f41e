"""What the checks of a cluster share."""

from ..contract import Skip, Snapshot
from ..facts import Peers

UNSET = "unset"


def peers_of(facts: Snapshot) -> Peers:
    if facts.peers is None:
        raise Skip("This is one host; see 'vllm-doctor cluster'.")
    return facts.peers
