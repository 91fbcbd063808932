"""Decide each connection of one command: check the name, resolve it once, and check the addresses."""

import asyncio
import concurrent.futures
import shlex
import socket
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from assay.workspace.network.hosts import LOOPBACK, HostRule, as_address, canonical, is_private
from assay.workspace.sandbox.grants import Grants
from assay.workspace.sandbox.outcomes import Blocked

MAX_QUESTIONS = 20
MAX_REFUSALS = 20
_WEB_PORTS = (80, 443)
_SHORTEST_WAIT_SECONDS = 0.05


class Approver(NamedTuple):
    """Who hears of a host that no rule allows. One that is not `attended` says no at once, and names the rule."""

    # Takes a rule and the reason for asking.
    ask: Callable[[str, str], Coroutine[Any, Any, bool]]
    # Takes a host that a deny rule forbade.
    forbidden: Callable[[str], object]
    attended: bool


class RefusedError(Exception):
    def __init__(self, blocked: Blocked) -> None:
        super().__init__(blocked.explanation)
        self.blocked = blocked


class Gate:
    """A deny rule wins, and a private address passes only if a rule names the address itself.

    Make it in the event loop of the approver. `addresses` blocks, and is for other threads.
    """

    def __init__(self, grants: Callable[[], Grants], approver: Approver | None) -> None:
        self._grants = grants
        self._approver = approver
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._answers: dict[str, concurrent.futures.Future[bool]] = {}
        self._refusals: dict[Blocked, bool] = {}
        self._waiting_since = self._waited = 0.0
        self._open_questions = 0

    def addresses(self, host: str, port: int, may_be_unknown: bool = False) -> list[str]:
        """The addresses that may be dialled for a canonical host. Raises RefusedError, or OSError if it has none.

        A name that is not allowed is never looked up, since a look-up carries data out too.
        """
        grants, place = self._grants(), HostRule(host, port)
        if grants.denies_host(host, port):
            raise self._forbidden(place)
        if not (is_private(host) or _is_local_name(host) or grants.allows_host(host, port)):
            rule = HostRule(host) if port in _WEB_PORTS else place
            self._require(rule, f"it connects to {place}")
        try:
            found = resolve(host, port)
        except OSError:
            if may_be_unknown:
                return []
            raise
        if any(grants.denies_host(address, port) for address in found):
            raise self._forbidden(place)
        grants = self._grants()
        if _is_local_name(host):  # Whoever names it knows where it leads. A rule for every host does not name it.
            if not any(grants.names_address(name, port) for name in (host, *found)):
                self._require(place, f"it connects to {place}, a private address")
            return found
        usable = [address for address in found if not is_private(address) or grants.names_address(address, port)]
        if not usable:
            address = HostRule(found[0], port)
            if address.matches(host, port):
                self._require(place, f"it connects to {place}, a private address")
            else:
                self._require(address, f"it connects to {host}, which is at the private address {address}")
            return [other for other in found if address.matches(other, port)]
        return usable

    @property
    def seconds_asking(self) -> float:
        """How long the user has been waited for, which does not count towards a time-out."""
        with self._lock:
            if self._open_questions:
                return self._waited + time.monotonic() - self._waiting_since
            return self._waited

    def stop_asking(self) -> None:
        """The call has ended, so its open questions are withdrawn. Its jobs go by the rules and the answers so far."""
        with self._lock:
            self._approver = None
            answers = dict(self._answers)
        for rule, answer in answers.items():
            if answer.cancel():
                self._refusal(_lacking(rule))

    @property
    def has_refused(self) -> bool:
        return bool(self._refusals)

    def take_refusals(self) -> list[Blocked]:
        """Each refusal that has not been taken before."""
        with self._lock:
            new = [blocked for blocked, taken in self._refusals.items() if not taken]
            self._refusals = dict.fromkeys(self._refusals, True)
        return new

    def _require(self, host: HostRule, why: str) -> None:
        rule = f"network({host})"
        with self._lock:
            approver = self._approver
            if approver and rule not in self._answers and len(self._answers) < MAX_QUESTIONS:
                self._answers[rule] = asyncio.run_coroutine_threadsafe(self._ask(approver, rule, why), self._loop)
            answer = self._answers.get(rule)
        try:
            if answer is None:
                raise self._refusal(_lacking(rule))
            if answer.result():
                return
        except concurrent.futures.CancelledError:
            raise self._refusal(_lacking(rule)) from None
        raise RefusedError(_answered_no(rule, attended=approver is None or approver.attended))

    async def _ask(self, approver: Approver, rule: str, why: str) -> bool:
        with self._lock:
            if not self._open_questions:
                self._waiting_since = time.monotonic()
            self._open_questions += 1
        try:
            allowed = await approver.ask(rule, why)
        except Exception:  # An approver that fails approves nothing.
            allowed = False
        finally:
            with self._lock:
                self._open_questions -= 1
                if not self._open_questions:
                    self._waited += time.monotonic() - self._waiting_since
        if not allowed:
            self._refusal(_answered_no(rule, approver.attended))
        return allowed

    def _forbidden(self, place: HostRule) -> RefusedError:
        blocked = Blocked("", f"A deny rule forbids the host {place}. Do not try to reach it another way.")
        if (approver := self._approver) and blocked not in self._refusals:
            approver.forbidden(str(place))
        return self._refusal(blocked)

    def _refusal(self, blocked: Blocked) -> RefusedError:
        with self._lock:
            if len(self._refusals) < MAX_REFUSALS:
                self._refusals.setdefault(blocked, False)
        return RefusedError(blocked)


async def wait_for(task: asyncio.Task[Any], timeout: float | None, gate: Gate | None) -> None:
    """Return when the task is done or the time is up. The clock stands still while `gate` waits for the user."""
    if timeout is None or gate is None:
        await asyncio.wait([task], timeout=timeout)
        return
    deadline = time.monotonic() + timeout
    while not task.done() and (left := deadline + gate.seconds_asking - time.monotonic()) > 0:
        await asyncio.wait([task], timeout=max(left, _SHORTEST_WAIT_SECONDS))


def resolve(host: str, port: int) -> list[str]:
    """IPv4 comes first, since a network without IPv6 often fails only after a long wait."""
    if as_address(host):
        return [host]
    if _is_local_name(host):
        return list(LOOPBACK)
    found = sorted(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM), key=lambda entry: entry[0])
    return list(dict.fromkeys(canonical(str(entry[4][0]).partition("%")[0]) for entry in found))


def _is_local_name(host: str) -> bool:
    return host == "localhost" or host.endswith(".localhost")


def _lacking(rule: str) -> Blocked:
    host = rule.removeprefix("network(").removesuffix(")")
    return Blocked(rule, f"No rule allows the host {host}. The user can allow it with --allow {shlex.quote(rule)}.")


def _answered_no(rule: str, attended: bool) -> Blocked:
    """The question has been put, so there is no rule left to ask for."""
    if attended:
        return Blocked("", f"The user declined {rule}. Do not try to reach it another way.")
    return _lacking(rule)._replace(rule="")
