"""What the user has opened in the sandbox."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from assay.errors import UsageError
from assay.workspace.network.hosts import EVERY_HOST, LOOPBACK, HostRule

MAX_PORTS = 64
# How to write each, for messages.
FORMS = "network, network(HOST), git, port(5432), serve(3000), socket(PATH), env(NAME), dir(PATH)"

_GRANT = re.compile(r"(network|git)|(network|port|serve|socket|env|dir)\((.*)\)", re.DOTALL)


def is_grant(rule: str) -> bool:
    """Whether a rule opens part of the sandbox, as against naming a tool or a command."""
    return _GRANT.fullmatch(rule.strip()) is not None


@dataclass(frozen=True)
class Grants:
    """The rules that open the sandbox, parsed."""

    network: bool = False
    git: bool = False
    ports: frozenset[int] = frozenset()
    sockets: frozenset[Path] = frozenset()
    variables: frozenset[str] = frozenset()
    dirs: frozenset[Path] = frozenset()
    hosts: frozenset[HostRule] = frozenset()
    # The sandbox's ports that are published on the host's loopback.
    served: frozenset[int] = frozenset()
    # What deny rules take away from all of the above.
    denied_hosts: frozenset[HostRule] = frozenset()
    denied_ports: frozenset[int] = frozenset()
    # No rule sets this. While it holds, the project and every opened folder can only be read.
    read_only: bool = False

    @staticmethod
    def from_rules(rules: Iterable[str]) -> "Grants":
        """Rules that are not grants are passed over."""
        grants = Grants()
        for rule in rules:
            grants = grants.adding(rule)
        return grants

    def adding(self, rule: str) -> "Grants":
        match = _GRANT.fullmatch(rule.strip())
        if match is None:
            return self
        kind, value = match[1] or match[2], (match[3] or "").strip()
        if match[1] == "network":
            return replace(self, network=True)
        if kind == "network":
            return replace(self, hosts=self.hosts | {_host(value, rule)})
        if kind == "serve":
            if len(served := self.served | {_port(value, rule)}) > MAX_PORTS:
                raise UsageError(f"At most {MAX_PORTS} ports can be served. Drop some of the serve() rules.")
            return replace(self, served=served)
        if kind == "git":
            return replace(self, git=True)
        if kind == "port":
            ports = self.ports | {_port(value, rule)}
            if len(ports) > MAX_PORTS:
                raise UsageError(f"At most {MAX_PORTS} ports can be opened. Allow `network` instead.")
            return replace(self, ports=ports)
        if kind == "env":
            if not re.fullmatch(r"[A-Za-z_*][A-Za-z0-9_*]*", value):
                raise UsageError(f"The rule {rule!r} names no variable. Write it like env(DATABASE_URL) or env(PG*).")
            return replace(self, variables=self.variables | {value})
        if kind == "socket":
            return replace(self, sockets=self.sockets | {_path(value, rule)})
        return replace(self, dirs=self.dirs | {_path(value, rule)})

    def allows(self, rule: str) -> bool:
        """Whether `rule` would add nothing."""
        if not is_grant(rule):
            return False
        wider = self.adding(rule)
        if added := wider.hosts - self.hosts:
            return all(self.allows_host(host, port) for host, port in added)
        return wider == self

    def less(self, denied: "Grants") -> "Grants":
        """These grants, with the hosts and ports that `denied` names kept closed."""
        hosts = denied.hosts | {EVERY_HOST} if denied.network else denied.hosts
        return replace(self, denied_hosts=hosts, denied_ports=denied.ports)

    @property
    def shares_network(self) -> bool:
        """Whether commands use the host's network directly. Only the proxy can keep them from a denied host."""
        return self.network and not self.denied_hosts

    def allows_host(self, host: str, port: int | None) -> bool:
        return self.network or any(rule.matches(host, port) for rule in self.hosts)

    def names_address(self, address: str, port: int) -> bool:
        """Whether a private address is allowed by a rule that is about it, and not only by one for every host."""
        if HostRule(address).is_loopback and port in self.ports:
            return True
        return any(rule.host != "*" and rule.matches(address, port) for rule in self.hosts)

    def denies_host(self, host: str, port: int) -> bool:
        if HostRule(host).is_loopback and port in self.denied_ports:
            return True
        return any(rule.matches(host, port) for rule in self.denied_hosts)

    def loopback_ports(self, listening: Callable[[], Iterable[int]]) -> frozenset[int]:
        """The ports of the host's loopback that commands may reach. `listening` gives those that are in use."""
        named = {rule.port for rule in self.hosts if rule.is_loopback}
        ports = self.ports | {port for port in named if port}
        if None in named:
            ports |= set(sorted(listening())[:MAX_PORTS])
        # Denying `network` as a whole is about the outside, and leaves port() as it is.
        specific = replace(self, denied_hosts=self.denied_hosts - {EVERY_HOST})
        return frozenset(port for port in ports if not any(specific.denies_host(host, port) for host in LOOPBACK))


def _host(value: str, rule: str) -> HostRule:
    try:
        return HostRule.parse(value)
    except ValueError:
        raise UsageError(
            f"The rule {rule!r} names no host. "
            "Write it like network(example.com), network(example.com:8443) or network(*.example.com)."
        ) from None


def _port(value: str, rule: str) -> int:
    kind = rule.strip().partition("(")[0]
    if not re.fullmatch(r"[0-9]{1,5}", value) or not 0 < int(value) < 65536:
        raise UsageError(f"The rule {rule!r} names no port. Give a number from 1 to 65535, like {kind}(5432).")
    return int(value)


def _path(value: str, rule: str) -> Path:
    if not value or not value.isprintable():
        raise UsageError(f"The rule {rule!r} names no path. Put one between the brackets.")
    return Path(os.path.realpath(os.path.expanduser(value)))
