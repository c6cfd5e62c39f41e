"""What the checks of a cluster share."""

from ..errors import Skip
from ..facts import Peers
from ..snapshot import Snapshot

UNSET = "unset"
_ONE_HOST = "This is one host; see 'vllm-doctor cluster'."


def peers_if_known(facts: Snapshot) -> Peers | None:
    peers = facts.entries.get("peers")
    return peers if isinstance(peers, Peers) else None


def peers_of(facts: Snapshot) -> Peers:
    if peers := peers_if_known(facts):
        return peers
    raise Skip(_ONE_HOST)
