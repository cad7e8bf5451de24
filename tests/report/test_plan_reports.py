"""What a reader of a plan is told, and of which job."""

import re

import pytest
from matplotlib.figure import Figure

import flopcount
from flopcount.report import digest, document
from flopcount.report.charts.naming import name_points

JOBS = """name,model,device,devices,tokens,Remarks
small,gpt2,h100,8,1B,ask finance
cramped,llama3-8b,t4,8,2B,
other,gpt2,h100,16,1B,<b>later</b>
"""


@pytest.fixture
def jobs(tmp_path):
    (tmp_path / "jobs.csv").write_text(JOBS)
    return ("plan", "--from", tmp_path / "jobs.csv")


def prose(outcome):
    return " ".join(outcome.out.split())


def test_a_caveat_names_its_job(cli, jobs):
    bullets = cli(*jobs, "--format", "markdown").out.split("\n- ")
    (unmeasured,) = (each for each in bullets if "device is unmeasured" in each)
    assert unmeasured.startswith("For cramped: ")
    (price,) = (each for each in bullets if "h100 costs" in each)
    assert price.startswith("For small and other: ")
    assert any(each.startswith("Training uses AdamW") for each in bullets)


@pytest.mark.parametrize("suffix", ["txt", "md", "tex", "html"])
def test_a_file_keeps_notes_and_warnings(cli, jobs, tmp_path, suffix):
    cli(*jobs, "--output", tmp_path / f"plan.{suffix}")
    text = " ".join((tmp_path / f"plan.{suffix}").read_text().split())
    assert re.search(r"small\W+(td\W+)*ask finance", text)
    assert "It would fit on 16" in text


def test_each_section_of_a_page_has_its_own_assumptions(cli, tmp_path):
    for model in ("gpt2", "llama3-8b"):
        cli("plan", model, "--device", "h100", "--save", tmp_path / "runs.jsonl")
    page = cli("report", tmp_path / "runs.jsonl", "--format", "html").out
    assert ["Training uses AdamW" in part for part in page.split("<section")[1:]] == [True, True]


def test_a_plan_at_risk_names_the_cheapest_that_is_safe(cli, rows):
    job = ("plan", "llama3-8b", "--device", "h100", "--tokens", "300B", "--batch", 512)
    (own,) = rows(*job, "--devices", 32)
    slowest_s = own["total_s"] * own["step_s_high"] / own["step_s"]
    tight, loose = (f"{seconds:.0f}s" for seconds in (own["total_s"] * 1.01, slowest_s * 1.01))
    assert "on 32 × h100" in (text := prose(cli(*job, "--deadline", tight)))
    assert "misses the deadline. The cheapest that doesn't is 64 × h100" in text
    assert "misses" not in prose(cli(*job, "--deadline", loose))


def test_a_fleet_at_risk_names_one_that_is_safe():
    job = {"mode": "serve", "device": "h100", "prompt_len": 2000, "output_len": 500, "rate": 50}
    plans = flopcount.plan("llama3-8b", **job, max_tpot="15ms")
    (own,), fleet = plans, plans[0].safe_fleet
    assert own.tpot_s * own.step_s_high / own.step_s > 0.015
    assert f"{fleet['devices']} × h100 (batch" in " ".join(repr(plans).split())
    assert fleet.pop("cost_ratio") == fleet["devices"] / own.devices
    (safe,) = flopcount.plan("llama3-8b", **job, **fleet)
    assert safe.tpot_s * safe.step_s_high / safe.step_s <= 0.015
    assert safe.tokens_per_s_low >= 50 * 500


def test_money_has_its_range(cli, rows, jobs):
    found = rows(*jobs)
    low, high = (
        sum(row["usd"] * row[end] / row["step_s"] for row in found)
        for end in ("step_s_low", "step_s_high")
    )
    assert f"(${low:,.0f} to ${high:,.0f})" in prose(cli(*jobs))
    served = flopcount.plan("gpt2", mode="serve", device="h100", prompt_len=100, output_len=50)
    assert re.search(r"a million \(\$[\d.]+ to \$[\d.]+\)", " ".join(repr(served).split()))


def test_a_name_keeps_off_a_line():
    axes = Figure().add_subplot()
    lines = axes.plot([0, 1, 2], [1, 1, 1], "o-")
    axes.set(xlim=(-1, 3), ylim=(0, 2))
    name_points(axes, [("middle", 1, 1)], lines)
    box, (_, height) = axes.texts[0].get_window_extent(), axes.transData.transform((1, 1))
    assert not box.y0 <= height <= box.y1


def test_what_a_long_report_leaves_out_is_said(cli, jobs, tmp_path, monkeypatch):
    monkeypatch.setattr(document, "MOST_ROWS", 2)
    assert "the first 2 rows" in prose(cli(*jobs))
    monkeypatch.setattr(digest, "_MOST_SECTIONS", 1)
    for model in ("gpt2", "resnet18", "vgg11"):
        cli("plan", model, "--device", "h100", "--save", tmp_path / "runs.jsonl")
    text = prose(cli("report", tmp_path / "runs.jsonl"))
    assert text.startswith("vgg11")
    assert "2 earlier runs are not shown" in text


def test_a_warning_names_a_job_whose_name_is_also_a_word_in_it(cli, tmp_path):
    (tmp_path / "jobs.csv").write_text(
        "name,model,device,devices,batch\na,gpt2,h100,1,4M\nb,gpt2,h100,1,8\n"
    )
    cli("plan", "--from", tmp_path / "jobs.csv", "--output", tmp_path / "plan.md")
    lines = (tmp_path / "plan.md").read_text().splitlines()
    (warning,) = (line for line in lines if "batch is in sequences" in line)
    assert "For a: " in warning
