"""Choosing a layout, a batch and a number of replicas, where a scenario leaves them open."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import gcd, inf, lcm

import numpy as np

from flopcount.core.errors import InputError
from flopcount.core.op_table import Array
from flopcount.core.workload import DECODE
from flopcount.models.layouts import FixedAxes, check_axes, divisors, given_or
from flopcount.planning.evidence import Adjustment, Traits
from flopcount.planning.scenario import Scenario
from flopcount.planning.serving.engine import Engine
from flopcount.planning.serving.service import Cuts, Service

HEADROOM = 0.2  # of a fleet's capacity, what a given rate leaves unused
MOST_SLOWDOWN = 2  # beside a lone request, that an open batch may bring on a request
_MOST_RUNNING = 2048  # in a lane: the most that engines take by default
_MOST_TP, _STAGES, _EXPERT_SPANS = 64, (1, 2, 3, 4, 6, 8, 16), (8, 64)
_LOADS = np.array(sorted({round(2 ** (quarters / 4)) for quarters in range(45)}), float)
_NEARBY = np.linspace(0.84, 1.19, 36)
_NEARLY_AS_CHEAP = 1.03  # within which a smaller or faster fleet is the better


@dataclass(frozen=True, eq=False)
class Fleet:
    """Copies of an engine: one for each of its options, or for the one that was chosen."""

    engine: Engine
    copies: Array
    batch: Array  # over all of them

    def where(self, chosen: Array) -> "Fleet":
        return Fleet(self.engine.where(chosen), self.copies[chosen], self.batch[chosen])

    @property
    def devices(self) -> Array:
        devices: Array = self.copies * self.engine.cuts.devices
        return devices

    @property
    def lanes(self) -> Array:
        lanes: Array = self.copies * self.engine.cuts.lanes
        return lanes

    @cached_property
    def tokens_per_s(self) -> Array:
        """The fullest lane sets the pace, where the batch doesn't divide evenly."""
        rate: Array = self.engine.tokens_per_s * self.batch / self.engine.requests
        return rate

    @cached_property
    def overshoot(self) -> Array:
        """The worst of its figures over the target for it. At most 1 if it meets them all."""
        scenario, engine = self.engine.service.scenario, self.engine
        worst = engine.tpot_s / (scenario.max_tpot or inf)
        if scenario.batching == "static" or not scenario.devices:  # then all must fit at once
            worst = np.maximum(worst, engine.requests / engine.running)
        if scenario.max_ttft:
            worst = np.maximum(worst, engine.ttft_s / scenario.max_ttft)
        return np.maximum(worst, wanted_tokens_per_s(engine.service) / self.tokens_per_s)


@dataclass(frozen=True, eq=False)
class Offer:
    """The best that one kind of device can do."""

    chosen: Fleet  # of one option
    options: Fleet
    adjustment: Adjustment
    fits: bool  # a request, at the least

    @property
    def service(self) -> Service:
        return self.chosen.engine.service

    @property
    def meets(self) -> bool:
        return self.fits and self.chosen.overshoot.item() <= 1


def best_offers(services: Sequence[Service]) -> list[Offer]:
    """The best first. Only a search for targets goes by prices."""
    return sorted(map(_offer, services), key=_merit)


def safe_offer(offer: Offer, slower: float) -> Offer | None:
    """The best of that device that would meet the targets even if it were so much ``slower``."""
    scenario = offer.service.scenario
    tighter = scenario.replace(
        max_ttft=scenario.max_ttft and scenario.max_ttft / slower,
        max_tpot=scenario.max_tpot and scenario.max_tpot / slower,
        rate=scenario.rate and scenario.rate * max(slower * (1 - HEADROOM), 1),
    )
    safe = _offer(replace(offer.service, scenario=tighter))
    return safe if safe.meets else None


def wanted_tokens_per_s(service: Service) -> float:
    """The capacity that the scenario's rate needs, with its headroom."""
    scenario = service.scenario
    return (scenario.rate or 0) * (scenario.output_len or 1) / (1 - HEADROOM)


def traits_of(service: Service, fleet: Fleet | None = None) -> Traits:
    scenario, workload, model = service.scenario, service.workload, service.target.model
    kind = bool(model.experts), workload.precision, workload.weight_precision, scenario.batching
    lengths = scenario.prompt_len, scenario.output_len
    job = fleet and (
        *lengths,
        *(each.item() for each in (*fleet.engine.cuts, fleet.engine.requests)),
    )
    software = scenario.stack, service.device.is_tpu, scenario.mode
    return Traits(
        software, service.device.name, kind, None, service.whole(DECODE).params.stored, job
    )


def _merit(offer: Offer) -> tuple[float, ...]:
    scenario, fleet, price = offer.service.scenario, offer.chosen, offer.service.device.usd_per_hour
    devices = fleet.devices.item()
    by_size = scenario.has_targets and _has_a_load(scenario)
    effort = devices if by_size else devices / fleet.tokens_per_s.item()
    cost = (inf if price is None else price * effort) if scenario.has_targets else 0
    return not offer.fits, max(fleet.overshoot.item(), 1), cost, effort


def _offer(service: Service) -> Offer:
    scenario, cuts = service.scenario, _cuts(service)
    most = service.most_requests(cuts)
    if not (fits := bool(most.any())):  # it is timed all the same, where it comes closest
        closest = np.sum(service.room(cuts), axis=0).argmin(keepdims=True)
        cuts, most = cuts.where(closest), np.array([scenario.batch or 1.0])
    elif not (scenario.devices or scenario.batch or scenario.has_targets):
        most = most * (cuts.devices == cuts.devices[most > 0].min())
    cuts, most = cuts.where(most > 0), most[most > 0]
    options = _options(service, cuts, most, _LOADS)
    chosen = _best(options)
    if not scenario.batch:  # once more in that cut, between the loads on either side
        loads = np.unique(np.rint(np.r_[1, chosen.engine.requests * _NEARBY]))
        cut = chosen.engine.cuts
        chosen = _best(_options(service, cut, np.maximum(service.most_requests(cut), 1), loads))
    adjustment = service.evidence.adjustment(traits_of(service))
    if adjustment.runs and not scenario.has_targets:  # now that the very job is known
        adjustment = service.evidence.adjustment(traits_of(service, chosen))
        chosen = replace(chosen, engine=replace(chosen.engine, slowdown=adjustment.factor))
    return Offer(chosen, options, adjustment, fits)


def _has_a_load(scenario: Scenario) -> bool:
    """Then the best fleet is the smallest that bears it, and not the most productive."""
    return bool(scenario.rate or (scenario.batch and not scenario.devices))


def _cuts(service: Service) -> Cuts:
    """Every sensible one, the simplest first."""
    scenario, model = service.scenario, service.target.divisible
    fixed = FixedAxes(**scenario.given("tp", "pp", "ep"))
    check_axes(
        scenario.devices or (fixed.pp or 1) * lcm(fixed.tp or 1, fixed.ep or 1), fixed, model
    )
    widest = min(_MOST_TP, max(service.device.devices_per_host, 8))
    tps = [
        n for n in divisors(model.heads) if n <= widest and (scenario.devices or not n & (n - 1))
    ]
    stages = divisors(scenario.devices) if scenario.devices else _STAGES
    pps = [n for n in stages if n <= min(model.blocks, max(_STAGES))]
    spans = sorted({1, *(gcd(model.experts, span) for span in _EXPERT_SPANS)})
    choices = given_or(fixed.pp, pps), given_or(fixed.ep, spans), given_or(fixed.tp, tps)
    cuts = [
        (tp, pp, ep)
        for pp, ep, tp in product(*choices)
        if max(tp, ep) % min(tp, ep) == 0
        and (scenario.devices or 0) % (max(tp, ep) * pp) == 0
        and (fixed.ep or ep == 1 or ep > tp)
    ]
    if not cuts:
        raise InputError("one of tp and ep must divide the other, and with pp, the devices")
    return Cuts(*np.array(cuts, float).T)


def _options(service: Service, cuts: Cuts, most: Array, loads: Array) -> Fleet:
    """Each cut under each of these loads that is open to it."""
    scenario, batch = service.scenario, service.scenario.batch
    loads = np.minimum(loads, np.minimum(most, batch or _MOST_RUNNING)[:, None])
    which, at = np.nonzero(np.diff(loads, prepend=0))
    if batch and scenario.devices:
        which, at = np.arange(len(most)), np.zeros(len(most), int)
    requests, cuts = loads[which, at], cuts.where(which)
    copies = (scenario.devices or cuts.devices) / cuts.devices
    if batch:
        copies = copies if scenario.devices else np.ceil(batch / (requests * cuts.lanes))
        requests = np.ceil(batch / (copies * cuts.lanes))
    slowdown = service.evidence.adjustment(traits_of(service)).factor
    engine = Engine(service, cuts, requests, np.minimum(requests, most[which]), slowdown)
    if scenario.rate and not scenario.devices:
        copies = np.ceil(wanted_tokens_per_s(service) / (engine.tokens_per_s * cuts.lanes))
    return Fleet(
        engine, copies, np.full_like(copies, batch) if batch else requests * copies * cuts.lanes
    )


def _best(options: Fleet) -> Fleet:
    scenario, engine = options.engine.service.scenario, options.engine
    allowed = options.overshoot <= max(options.overshoot.min(), 1)
    if not (scenario.batch or scenario.has_targets or scenario.batching == "offline"):
        _, cut = np.unique(np.array(engine.cuts), axis=1, return_inverse=True)
        alone_s = np.full(cut.max() + 1, inf)
        np.minimum.at(alone_s, cut, engine.tpot_s)
        allowed = engine.tpot_s <= MOST_SLOWDOWN * alone_s[cut]
    if _has_a_load(scenario):  # of fleets of one size, the quickest to answer
        order = np.lexsort((engine.tpot_s, options.devices, ~allowed))
    else:
        effort = np.where(allowed, options.devices / options.tokens_per_s, inf)
        order = np.lexsort((effort, engine.cuts.devices, effort > _NEARLY_AS_CHEAP * effort.min()))
    return options.where(order[:1])
