import random

import pytest
from jax.profiler import ProfileData


def plane(name, lines):
    """Each line is a list of (name, start, length, stats), with times in microseconds."""
    events = sorted({event[0] for line in lines.values() for event in line})
    stats = sorted({key for line in lines.values() for event in line for key in event[3]})
    text = f'name: "{name}"'
    for kind, names in (("event", events), ("stat", stats)):
        for key, item in enumerate(names, 1):
            text += f' {kind}_metadata {{ key: {key} value {{ id: {key} name: "{item}" }} }}'
    for line, own in lines.items():
        text += f' lines {{ name: "{line}"'
        for event, start, length, facts in own:
            text += f" events {{ metadata_id: {events.index(event) + 1}"
            text += f" offset_ps: {start * 10**6} duration_ps: {length * 10**6}"
            for key, value in facts.items():
                text += f' stats {{ metadata_id: {stats.index(key) + 1} str_value: "{value}" }}'
            text += " }"
        text += " }"
    return ProfileData.text_proto_to_serialized_xspace(f"planes {{ {text} }}")


def gpu_op(op, stack):
    return {"hlo_op": op, "hlo_module": "jit_step", "name": f"jit(step)/{stack}"}


GPU = plane(
    "/device:GPU:0",
    {
        "Stream #1": [
            ("gemm", 0, 10, gpu_op("dot.1", "jvp(fc)/dot_general")),
            ("gemm", 10, 30, gpu_op("dot.2", "transpose(jvp(fc))/dot_general")),
            ("loop_add_fusion_3", 50, 5, gpu_op("command_buffer", "add")),
        ],
        "Stream #2": [("MemcpyH2D", 36, 6, {})],
        "XLA Modules": [("jit_step", 0, 99, {})],
    },
) + plane("/device:GPU:1", {})
TPU = plane(
    "/device:TPU:0",
    {
        "XLA Modules": [("jit_a(1)", 0, 20, {}), ("jit_b(2)", 20, 20, {})],
        "XLA Ops": [
            ("%while.1 = f32[] while()", 0, 10, {}),
            ("%x = a", 2, 6, {}),
            ("%x = a", 25, 1, {}),
        ],
        "Async XLA Ops": [("%copy-start = b", 0, 40, {})],
    },
)
CPU = plane(
    "/host:CPU",
    {
        "thread 1": [("fusion", 0, 1, {"hlo_op": "fusion", "_p": "7"}), ("Waiting", 0, 50, {})],
        "thread 2": [("end: fusion", 9, 1, {"_c": "7"})],
    },
)


@pytest.mark.parametrize(
    ("trace", "by", "expected"),
    [
        (GPU + CPU, "device", {"GPU:0": 47}),
        (GPU, "phase", {"backward": 28, "forward": 10, None: 5 + 4}),
        (GPU, "scope", {"fc": 10, "": 5 + 4}),  # the last of each scope's phases
        (GPU, "op", {"dot.2": 28, "dot.1": 10, "loop_add_fusion.3": 5, "MemcpyH2D": 4}),
        (TPU, "device", {"TPU:0": 11}),
        (TPU, "module", {"jit_a": 10, "jit_b": 1}),
        (TPU, "op", {"while.1": 4, "x": 1}),
        (CPU, "device", {"CPU:0": 9}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_busy_time(cli, rows, tmp_path, trace, by, expected):
    (path := tmp_path / "host.xplane.pb").write_bytes(trace)
    found = {row[by]: row["busy_s"] * 1e6 for row in rows("profile", path, "--by", by)}
    assert found == pytest.approx(expected)
    assert "µs" in cli("profile", path, "--by", by).out.splitlines()[0]


def test_a_folder_gives_every_host_of_its_latest_run(rows, tmp_path):
    for name, trace in {"2024_01/a": CPU, "2024_02/a": TPU, "2024_02/b": TPU}.items():
        (path := tmp_path / f"plugins/profile/{name}.xplane.pb").parent.mkdir(0o700, True, True)
        path.write_bytes(trace)
    assert [row["device"] for row in rows("profile", tmp_path)] == ["a TPU:0", "b TPU:0"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no operation"),
        (b'{"traceEvents": []}', "not an .xplane"),
        (GPU[:99], "cut off"),
    ],
)
def test_other_files_are_refused(refusal, tmp_path, content, message):
    assert "no .xplane.pb file" in refusal("profile", tmp_path)
    (path := tmp_path / "trace").write_bytes(content)
    assert message in refusal("profile", path)


def test_random_damage_never_gives_a_traceback(cli, tmp_path):
    draws, statuses = random.Random(0), set()
    for _ in range(150):
        content = bytearray(draws.choice([GPU, TPU, CPU]))
        content[draws.randrange(len(content))] = draws.randrange(256)
        (tmp_path / "trace").write_bytes(content)
        statuses.add(cli("profile", tmp_path / "trace", "--by", "scope").status)
    assert statuses == {0, 2}
