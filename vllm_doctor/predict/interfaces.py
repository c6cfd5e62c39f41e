"""Whether NCCL and Gloo find the interfaces that their variables name."""

from ..facts import Network


def missing_interfaces(network: Network) -> list[str]:
    """The variables that lead to none."""
    readers = {"NCCL_SOCKET_IFNAME": _nccl_finds_one, "GLOO_SOCKET_IFNAME": _gloo_finds_all}
    values = {name: network.variables[name] for name in readers if name in network.variables and network.interfaces}
    return [name for name, value in values.items() if not readers[name](value, network.interfaces)]


def _nccl_finds_one(value: str, interfaces: tuple[str, ...]) -> bool:
    """A list of prefixes; `^` turns it round, and `=` asks for whole names."""
    is_negated, rest = value.startswith("^"), value.removeprefix("^")
    names = tuple(name.partition(":")[0] for name in rest.removeprefix("=").split(",") if name)
    listed = (each in names if rest.startswith("=") else each.startswith(names) for each in interfaces)
    return not names or any(is_listed != is_negated for is_listed in listed)


def _gloo_finds_all(value: str, interfaces: tuple[str, ...]) -> bool:
    # An alias such as eth0:1 is not in the kernel's list of interfaces.
    return all(name.partition(":")[0] in interfaces for name in value.split(",") if name)
