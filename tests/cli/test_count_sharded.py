import csv
import io
import json
import sys

import pytest

from flopcount.core.collective import Collective
from flopcount.core.cost import Cost, Op
from flopcount.core.peak import Holding
from flopcount.counting import command
from tests.sharded_mlp import BATCH, DEVICES, HIDDEN, WIDTH

TARGET = "tests/sharded_mlp.py:abstract"
PRODUCT = 2 * BATCH * WIDTH * HIDDEN
OUTPUT = 4 * BATCH * WIDTH
SHARD = 4 * WIDTH * HIDDEN // DEVICES
SENT = 2 * (DEVICES - 1) * OUTPUT  # by all, in a ring that sums the outputs
HOSTILE = "=<b>&*"


@pytest.fixture(autouse=True)
def _in_the_repository(monkeypatch, pytestconfig):
    monkeypatch.chdir(pytestconfig.rootpath)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def counted_as(monkeypatch):
    return lambda cost: monkeypatch.setattr(command, "traced", lambda *_: ((), cost, []))


def test_a_row_and_its_headline_have_each_devices_part(cli, tmp_path):
    printed = cli("count", TARGET, "--save", saved := tmp_path / "saved.jsonl").out
    (row,) = json.loads(saved.read_text())["rows"]
    assert (row["devices"], row["mesh_shape"]) == (DEVICES, {"model": DEVICES})
    assert (row["matmul_flops"], row["device_matmul_flops"]) == (2 * PRODUCT, 2 * PRODUCT / DEVICES)
    assert row["collective_bytes"] == SENT
    assert row["shardings"]["params['up']"] == {"spec": "P(None, 'model')", "device_bytes": SHARD}
    headline = " ".join(printed.split())
    assert "On the mesh model=4, each of 4 devices does" in headline
    assert "sends 12.0 KiB. Peak memory is" in headline
    assert cli("report", saved).out == printed


def test_the_collectives_are_listed(rows):
    (row,) = rows("count", TARGET, "--by", "collective", "--depth", 1)
    keys = "kind", "axes", "group_size", "bytes", "count", "scope", "source", "collective_bytes"
    place = "mlp", "tests/sharded_mlp.py:17"
    assert [row[key] for key in keys] == ["all-reduce", ["model"], DEVICES, OUTPUT, 1, *place, SENT]


def test_memory_and_layers_add_up_to_the_peak(rows):
    held, layers = (rows("count", TARGET, "--by", by) for by in ("memory", "scope"))
    weights = {(r["scope"], r["source"]): r["bytes"] for r in held if r["kind"] == "weights"}
    assert weights == {("mlp/up", "params['up']"): SHARD, ("mlp/down", "params['down']"): SHARD}
    drawn = max(map(sum, zip(*held[0]["memory_timeline"]["bytes"].values(), strict=True)))
    assert sum(r["bytes"] for r in held) == sum(r["peak_memory_bytes"] for r in layers) == drawn
    assert [r["device_matmul_flops"] for r in layers] == [PRODUCT / DEVICES] * 2


def test_one_device_has_no_collectives(cli, rows):
    assert "has no collectives: it isn't sharded" in cli("count", "mlp", "--by", "collective").out
    assert [row["count"] for row in rows("count", "mlp", "--by", "collective")] == [0]
    (row,) = rows("count", "mlp")
    assert (row["devices"], row["device_matmul_flops"]) == (1, row["matmul_flops"])


def test_a_guessed_split_does_not_claim_that_nothing_is_sent(cli, counted_as):
    ops = (Op("add", "elementwise", "float32", flops=8),)
    counted_as(Cost(ops, mesh={"data": 4}, _device_ops=ops, _split_evenly=True))
    assert "sends an unknown amount" in " ".join(cli("count", TARGET).out.split())
    assert "that could be counted" in cli("count", TARGET, "--by", "collective").out


def test_depth_needs_a_view_with_layers(refusal):
    assert "--depth needs --by scope" in refusal("count", "mlp", "--by", "phase", "--depth", 1)


def many_layers():
    """40 layers, each with a KiB from each of 25 lines, and a gather of 4 KiB run twice."""
    gather = Collective("all-gather", ("data",), 4, 4096, source="net.py:1")
    op = Op("all_gather", "collective", "float32", collective_bytes=3072, collective=gather)
    ops = tuple(op._replace(scope=(HOSTILE, f"block{n}"), repeat=2) for n in range(40))
    memory = tuple(
        Holding(1024, "activations", f"{HOSTILE}/block{n}", f"net.py:{line}")
        for n in range(40)
        for line in range(25)
    )
    advice = (f"Split {HOSTILE}.",)
    return Cost(ops, 1000 * 1024, memory=memory, advice=advice, mesh={"data": 4}, _device_ops=ops)


def test_long_lists_are_abridged_for_people_and_whole_for_programs(cli, rows, counted_as):
    counted_as(many_layers())
    text = " ".join(cli("count", TARGET, "--by", "memory").out.split())
    assert text.count("block* (40 layers)") == 20
    assert "200 smaller – 200 KiB 20.0%" in text
    sheet = list(
        csv.DictReader(io.StringIO(cli("count", TARGET, "--by=memory", "--format=csv").out))
    )
    assert [int(row["bytes"]) for row in sheet] == [1024] * 1000
    assert sheet[0]["scope"] == f"'{HOSTILE}/block0"
    assert [r["bytes"] for r in rows("count", TARGET, "--by=memory", "--depth=1")] == [40_960] * 25
    text = " ".join(cli("count", TARGET, "--by", "collective").out.split())
    assert f"all-gather data 4 4.00 KiB 80 240 KiB 100.0% {HOSTILE}/block* (40 layers)" in text


@pytest.mark.parametrize("by", ["scope", "memory", "collective"])
@pytest.mark.parametrize(
    ("form", "name"),
    [("table", HOSTILE), ("markdown", r"=\<b\>\&\*"), ("html", "=&lt;b&gt;&amp;*")],
)
def test_advice_stands_apart_and_names_stay_text(cli, rows, counted_as, by, form, name):
    counted_as(many_layers())
    shown = cli("count", TARGET, "--by", by, "--format", form).out
    assert shown.count(f"Split {name}.") == 1
    assert shown.index("Advice") < shown.index(f"Split {name}.") < shown.index("from the jaxpr")
    assert form == "table" or HOSTILE not in shown
    row = rows("count", TARGET, "--by", by)[0]
    assert (row["advice"], row["assumptions"]) == ([f"Split {HOSTILE}."], [])
