from ...contract import Finding, Findings, Fix, Snapshot, check, fail, passed, warn
from ...facts import Network, Peers
from ...fixes.shell import set_variables
from ...predict.cluster import peers_of
from ...predict.interfaces import missing_interfaces

_SHOWN = 4


@check("cluster.network", order=230, nodes="engine")
def network(facts: Snapshot) -> Findings:
    """The nodes can reach each other at the addresses and interfaces that vLLM will use.

    A node's address is `VLLM_HOST_IP`, else that of its default route.

    - `address-unusable`: it has none, a loopback address, or one that is not its own.
    - `address-shared`: another node has the same, as behind Docker's bridge.
    - `address-not-rays` (a warning): on the node where we run, Ray has another. vLLM asks Ray for a GPU at its own.
    - `interface-missing`: `NCCL_SOCKET_IFNAME` matches no interface, or `GLOO_SOCKET_IFNAME` names a missing one.
    - `interface-loopback`: one of them is `lo`.
    - `unreachable`: a TCP connection failed. Each node tries the next one and the first, and the first tries each.

    Saved snapshots get no test of connections. InfiniBand is never tested.
    """
    peers = peers_of(facts)
    own = facts.network
    yield from _interfaces(own)
    if peers.nodes < 2:
        yield passed("There is no other node to reach.")
        return
    for variable in (
        name for name, value in own.variables.items() if name.endswith("IFNAME") and value.lstrip("=") == "lo"
    ):
        summary = f"{variable} is the loopback interface, by which no other node can be reached."
        yield fail("interface-loopback", summary, scope="launch", fixes=[_set_interface(variable)])
    if fault := _address(facts, own, peers):
        yield fault
    elif peers.unreached:
        yield fail(
            "unreachable",
            f"At {own.address}, this node and others cannot connect over TCP.",
            scope="node",
            evidence=peers.unreached[:_SHOWN],
            fixes=[
                Fix("Open the route and the firewall between the nodes, for all ports: vLLM picks them at random."),
                Fix(
                    "If they share another network, set VLLM_HOST_IP to each node's address in that.",
                    "ip -brief address",
                ),
            ],
        )
    elif peers.ray_address not in (None, own.address) and ":" not in str(own.address):
        summary = (
            f"vLLM will take {own.address} for this node and Ray has {peers.ray_address}, so it may wait for a GPU."
        )
        yield warn("address-not-rays", summary, scope="launch", fixes=[_set_address(facts, peers)])
    tested = "Connections were not tested." if peers.unreached is None else "Its connections work."
    yield passed(f"This node has an address of its own. {tested}")


def _address(facts: Snapshot, own: Network, peers: Peers) -> Finding | None:
    address, fixes = own.address or "0.0.0.0", [_set_address(facts, peers)]
    origin = "VLLM_HOST_IP" if "VLLM_HOST_IP" in own.variables else "its default route"
    if own.address is None:
        fault = "This node has no default route and no VLLM_HOST_IP, so vLLM will give its peers 0.0.0.0."
    elif address.startswith("127.") or address in ("0.0.0.0", "::", "::1", "localhost"):
        fault = f"By {origin}, vLLM will give its peers {address}, which leads each of them to itself."
    elif not own.address_is_own:
        fault = f"VLLM_HOST_IP is {address}, which this node does not have."
    elif peers.same_address:
        summary = f"By {origin}, vLLM will take {address} here, as it will on {', '.join(peers.same_address[:_SHOWN])}."
        return fail("address-shared", summary, scope="node", fixes=fixes)
    else:
        return None
    return fail("address-unusable", fault, scope="launch", fixes=fixes)


def _set_address(facts: Snapshot, peers: Peers) -> Fix:
    command = set_variables(facts, VLLM_HOST_IP=peers.ray_address) if peers.ray_address else "ip -brief address"
    return Fix("On each node, set VLLM_HOST_IP to its own address, before Ray or vLLM starts there.", command)


def _interfaces(own: Network) -> Findings:
    for variable in missing_interfaces(own):
        summary = f"{variable} is '{own.variables[variable]}', and this node has only {', '.join(own.interfaces[:12])}."
        yield fail("interface-missing", summary, scope="launch", fixes=[_set_interface(variable)])


def _set_interface(variable: str) -> Fix:
    return Fix(f"Set {variable} to this node's interface towards the others.", "ip -brief address")
