"""What of a device's memory a job can have."""

import pytest

from flopcount import Cost, FlopcountWarning, estimate

MIB, GIB = 2**20, 2**30
SETTING = "XLA_PYTHON_CLIENT_MEM_FRACTION"


@pytest.mark.filterwarnings("ignore::flopcount.FlopcountWarning")
@pytest.mark.parametrize(("device", "mib"), [("t4", 15_360), ("l4", 23_034), ("l40s", 46_068)])
def test_fits_goes_by_what_nvidia_smi_shows(device, mib):
    assert estimate(Cost(peak_memory_bytes=int(0.949 * mib * MIB)), device).fits
    assert not estimate(Cost(peak_memory_bytes=int(0.951 * mib * MIB)), device).fits


def test_estimate_warns_past_the_share_that_jax_takes():
    with pytest.warns(FlopcountWarning, match=f"needs 80.0%.*{SETTING}=0.95"):
        assert estimate(Cost(peak_memory_bytes=64 * GIB), "h100").fits


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("device", "gib"), [("h100", 59), ("h100", 79), ("tpu-v5e", 14)])
def test_nor_where_the_setting_would_change_nothing(device, gib):
    assert SETTING not in str(estimate(Cost(peak_memory_bytes=gib * GIB), device).assumptions)


@pytest.mark.parametrize(
    ("device", "stack", "warns"),
    [("v100", "jax", True), ("v100", "torch-eager", False), ("tpu-v5e", "jax", False)],
)
def test_plan_warns_for_jax_on_a_gpu_alone(rows, device, stack, warns):
    # 6.74B parameters of two bytes are 78% of 16 GiB.
    job = ("plan", "llama2-7b", "--mode", "infer", "--seq-len", 128, "--batch", 1, "--devices", 1)
    (row,) = rows(*job, "--device", device, "--stack", stack)
    assert row["fits"]
    assert (SETTING in str(row["warnings"])) is warns
    assert SETTING not in str(row["assumptions"])


def test_a_device_file_can_give_it(rows, refusal, tmp_path):
    (file := tmp_path / "devices.csv").write_text("device,usable_memory_mib\nh100,1\n")
    job = ("plan", "mlp", "--device", "h100", "--devices", 1, "--device-file", file)
    assert not rows(*job)[0]["fits"]
    file.write_text("device,usable_memory_mib\nh100,99999\n")
    assert "more than memory_gb" in refusal(*job)
