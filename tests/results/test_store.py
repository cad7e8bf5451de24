import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flopcount import FlopcountWarning
from flopcount.core.errors import InputError
from flopcount.results import reading
from flopcount.results.reading import read_records, runs_in
from flopcount.results.record import Record
from flopcount.results.store import append, check_appendable


def record(name, **environment):
    return Record.saved("count", environment, [{"name": name, "flops": 10**30 + 1}])


def names(path):
    return [row["name"] for result in read_records(path) for row in result.rows]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "results.jsonl"


def test_records_come_back_as_written(path):
    written = [record("a"), record("line\nbreak \u2028 é \ud800")]
    for result in written:
        append(path, result)
    assert read_records(path) == written


def test_a_line_torn_anywhere_costs_only_itself(path):
    append(path, record("torn"))
    line = path.read_bytes()
    for kept in range(1, len(line) - 1):
        path.write_bytes(line[:kept])
        check_appendable(path)
        append(path, record("next"))
        with pytest.warns(FlopcountWarning, match="torn record on line 1$"):
            assert names(path) == ["next"]


def test_a_torn_last_line_is_skipped(path):
    append(path, record("whole"))
    path.write_bytes(path.read_bytes() + b'{"schema":1,"comm\xc3')
    with pytest.warns(FlopcountWarning, match="line 2"):
        assert names(path) == ["whole"]


def test_a_record_that_lacks_only_its_newline_survives(path):
    append(path, record("first"))
    path.write_bytes(path.read_bytes().rstrip())
    append(path, record("second"))
    assert names(path) == ["first", "second"]


WRITER = """
import sys
from pathlib import Path
from flopcount.results.record import Record
from flopcount.results.store import append
for index in range(10):
    row = {"name": f"{sys.argv[2]}-{index}", "padding": "x" * 100_000}
    append(Path(sys.argv[1]), Record.saved("count", {}, [row]))
"""


def test_concurrent_writers_do_not_mix_lines(path):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, path, str(n)]) for n in range(4)]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert sorted(names(path)) == [f"{n}-{index}" for n in range(4) for index in range(10)]


def test_interleaved_records_are_joined_into_their_runs():
    records = [record("a", time="1"), record("x", time="2"), record("b", time="1")]
    assert [[row["name"] for row in run.rows] for run in runs_in(records)] == [["a", "b"], ["x"]]


def test_schema_1_stays_readable(cli):
    """The file was written by flopcount 0.1.0, and is never to be regenerated."""
    saved = Path(__file__).with_name("schema_1.jsonl")
    commands = {result.command for result in read_records(saved)}
    assert {"count", "bench", "densenet", "plan", "compare", "pytest"} <= commands
    assert cli("compare", saved, saved, "--strict").status == 0
    assert cli("report", saved).status == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_files_as_windows_saves_them(path, encoding):
    lines = [json.dumps(record(name).to_json()) for name in "aé"]
    path.write_bytes("\r\n\r\n".join(lines).encode(encoding))
    assert names(path) == ["a", "é"]


def test_indented_json_and_lists_of_it_are_read(path):
    path.write_text(json.dumps(record("a").to_json(), indent=2))
    assert names(path) == ["a"]
    path.write_text(json.dumps([record(name).to_json() for name in "ab"], indent=2))
    assert names(path) == ["a", "b"]


GOOD = json.dumps(record("a").to_json())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("name,flops\na,1\n", "holds no results"),
        (json.dumps(record("a").to_json(), indent=2)[:-9], "cut short"),
        ("[" * 100_000, "holds no results"),
        ("[]", "is not a result"),
        (GOOD + '\n{"schema": 2, "anything": 1}', "line 2 has the newer schema 2.*upgrade"),
        ('{"benchmarks": [], "flopcount": {"schema": 2}}', "newer schema 2"),
        (GOOD.replace('"rows": [', '"rows": [1, '), "is not a result"),
        (GOOD.replace('"a"', "[" * 50 + "]" * 50), "nested over 32 levels"),
        ('{"benchmarks": [{"name": "a"}]}', "without a name or a median"),
    ],
    ids=lambda value: value[:20],
)
def test_other_files_are_refused_by_cause(path, content, message):
    path.write_text(content)
    with pytest.raises(InputError, match=message):
        read_records(path)


def test_a_file_past_the_limit_is_refused(path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_RESULTS_FILE_BYTES", 10)
    path.write_text(GOOD)
    with pytest.raises(InputError, match="over the limit"):
        read_records(path)


@pytest.mark.parametrize("content", ["name,flops\n", '{\n  "schema": 1\n}\n'])
def test_saving_never_spoils_a_file_of_another_kind(path, refusal, content):
    path.write_text(content)
    assert "something other than records" in refusal("list", "models", "--save", path)
    assert path.read_text() == content


@pytest.mark.filterwarnings("ignore::flopcount.FlopcountWarning")
@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(0, 2 * len(GOOD)), st.integers(0, 20), st.binary(max_size=8))
def test_damage_is_read_or_refused(tmp_path_factory, start, length, patch):
    content = f"{GOOD}\n{GOOD}\n".encode()
    path = tmp_path_factory.getbasetemp() / "damaged.jsonl"
    path.write_bytes(content[:start] + patch + content[start + length :])
    try:
        results = read_records(path)
    except InputError:
        return
    assert all(isinstance(row, dict) for result in results for row in result.rows)
    if start > len(GOOD):
        assert results[0] == record("a")


@pytest.mark.parametrize("zeros", [1, 4096])
def test_the_zeros_that_a_crash_leaves_cost_no_record(path, zeros):
    path.write_bytes(bytes(zeros) + f"\n{GOOD}\n{GOOD}\n".encode() + bytes(zeros))
    with pytest.warns(FlopcountWarning, match="line 1, 4"):
        assert names(path) == ["a", "a"]
