"""Event files come from tensorboardX, which RLlib writes them with."""

import struct

import numpy as np
import pytest

from movielens_assets.signals import final_scores, list_warnings, load_groups, render_page
from movielens_assets_tests.signals.logs import curves_of, points_of, write

records = pytest.importorskip("tensorboardX.record_writer", reason="tensorboardX is not installed")
Event = pytest.importorskip("tensorboardX.proto.event_pb2").Event
NAME = "events.out.tfevents.1700000000.secret-host.31337.0"


def write_events(path, *points):
    """A point is a time, a step, and a summary value's fields or just the value of `y`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = records.RecordWriter(str(path))
    writer.write(Event(wall_time=1, file_version="brain.Event:2").SerializeToString())
    for time, step, value in points:
        value = value if isinstance(value, dict) else {"tag": "y", "simple_value": value}
        writer.write(Event(wall_time=1.7e9 + time, step=step, summary={"value": [value]}).SerializeToString())
    writer.close()
    return path


def test_scalars_by_step_and_time(tmp_path):
    write_events(tmp_path / NAME, (0, 0, 0.0), (1, 300, -1.5), (2, 2**40, 0.25), (3, 2**41, np.nan))
    assert points_of(tmp_path) == {0: 0, 300: -1.5, 2**40: 0.25}
    assert points_of(tmp_path, x="time") == {0: 0, 1: -1.5, 2: 0.25}


def test_the_series_of_add_scalars_are_not_seeds(tmp_path):
    write_events(tmp_path / "y_train" / NAME, (0, 0, 1.0))
    write_events(tmp_path / "y_val" / NAME, (0, 0, 9.0))
    assert {signal: curve.mean[0] for signal, curve in curves_of(tmp_path).items()} == {
        "train/y": 1,
        "val/y": 9,
    }


def test_scalar_tensors_count_and_other_summaries_do_not(tmp_path):
    values = [
        {"tag": "packed", "tensor": {"dtype": "DT_FLOAT", "tensor_content": struct.pack("<f", 1.5)}},
        {"tag": "double", "tensor": {"dtype": "DT_DOUBLE", "double_val": [0.1]}},
        {"tag": "integer", "tensor": {"dtype": "DT_INT32", "int_val": [-3]}},
        {
            "tag": "vector",
            "tensor": {"dtype": 1, "float_val": [1, 2], "tensor_shape": {"dim": [{"size": 2}]}},
        },
        {"tag": "text", "tensor": {"dtype": "DT_STRING", "string_val": [b"hello"]}},
        {"tag": "image", "image": {"encoded_image_string": bytes(5000)}},
        {"tag": "ray/tune/pid", "simple_value": 31337},
    ]
    write_events(tmp_path / NAME, *[(step, step, value) for step in (1, 2) for value in values])
    means = {name: curve.mean.tolist() for name, curve in curves_of(tmp_path).items()}
    assert means == {"packed": [1.5, 1.5], "double": [0.1, 0.1], "integer": [-3, -3]}


def test_a_last_record_cut_anywhere_is_ignored(tmp_path):
    whole = write_events(tmp_path / NAME, (1, 1, 5.0)).read_bytes()
    longer = write_events(tmp_path / NAME, (1, 1, 5.0), (2, 2, 6.0)).read_bytes()
    for cut in range(len(whole), len(longer)):
        assert points_of(write(tmp_path / NAME, longer[:cut])) == {1: 5}


def test_a_damaged_file_is_named_without_its_host(tmp_path):
    data = write_events(tmp_path / "good" / NAME, (1, 1, 5.0), (2, 2, 6.0)).read_bytes()
    write(
        tmp_path / "Nov14_22-13-20_secret-host" / NAME,
        data.replace(struct.pack("<f", 5), struct.pack("<f", 7)),
    )
    groups = load_groups(tmp_path)
    [warning] = list_warnings(groups)
    assert "Nov14_22-13-20/events.out.tfevents.1700000000.*: skipped, because its checksums" in warning
    assert "secret-host" not in render_page(groups)
    assert points_of(tmp_path) == {1: 5, 2: 6}


@pytest.mark.parametrize(("start", "expected"), [(10, {1: 1, 2: 9, 3: 9}), (1, {1: 1, 2: 5, 3: 5})])
def test_a_later_file_resumes_the_run_and_a_simultaneous_one_is_a_worker(tmp_path, start, expected):
    write_events(tmp_path / "events.out.tfevents.1.z", (0, 1, 1.0), (1, 2, 1.0), (2, 3, 1.0))
    write_events(tmp_path / "events.out.tfevents.1.a", (start, 2, 9.0), (start + 1, 3, 9.0))
    assert points_of(tmp_path) == expected


def test_a_csv_beside_the_events_is_not_counted_twice(tmp_path):
    write_events(tmp_path / "run" / NAME, (0, 1, 0.1), (0, 1, {"tag": "z", "simple_value": 2}))
    write(tmp_path / "run/progress.csv", "time/total_timesteps,y\n1,0.1\n")
    assert (points_of(tmp_path), points_of(tmp_path, "z")) == ({1: 0.1}, {1: 2})


def test_any_damaged_byte_leaves_the_records_before_it(tmp_path):
    points = [(step, step, float(step)) for step in range(1, 5)]
    start, end = (len(write_events(tmp_path / NAME, *points[:count]).read_bytes()) for count in (2, 3))
    data = write_events(tmp_path / NAME, *points).read_bytes()
    for position in range(start, end):
        write(tmp_path / NAME, data[:position] + bytes([data[position] ^ 0x10]) + data[position + 1 :])
        assert points_of(tmp_path) == {1: 1, 2: 2}
        [warning] = list_warnings(load_groups(tmp_path))
        assert f"damaged from byte {start} of {len(data)}" in warning


@pytest.mark.parametrize("subfolder", [None, "final"])
def test_the_subfolder_of_add_hparams_is_no_run(tmp_path, subfolder):
    from tensorboardX import SummaryWriter

    for seed in range(3):
        with SummaryWriter(str(tmp_path / f"run{seed}")) as writer:
            for step in range(3):
                writer.add_scalar("y", seed + step, step)
            writer.add_hparams({"lr": 0.1}, {"y": seed + 2, "hparam/best": seed}, name=subfolder)
    groups = load_groups(tmp_path)
    assert (len(groups[0].runs), list_warnings(groups)) == (3, [])
    assert {s.signal: (s.n, s.mean) for s in final_scores(groups)} == {"y": (3, 3), "hparam/best": (3, 1)}
    assert points_of(tmp_path) == {0: 1, 1: 2, 2: 3}


def test_runs_named_by_their_time_stay_runs(tmp_path):
    for name in ("1700000000.25", "1700000100.5"):
        write_events(tmp_path / name / NAME, (0, 0, 1.0))
    assert curves_of(tmp_path)["y"].n.tolist() == [2]


def test_hugging_faces_events_belong_to_the_run_of_its_state(tmp_path):
    write(tmp_path / "a/checkpoint-1/trainer_state.json", '{"log_history": [{"step": 1, "loss": 2}]}')
    write_events(tmp_path / "a/runs/Nov14_22-13-20_host" / NAME, (0, 1, 1.0))
    assert [run.name for run in load_groups(tmp_path)[0].runs] == ["a"]


def test_a_loss_that_ends_in_nan_has_diverged(tmp_path):
    losses = [{"tag": "loss", "simple_value": value} for value in (2, 1, np.nan)]
    write_events(tmp_path / NAME, *[(step, step, loss) for step, loss in enumerate(losses)])
    assert [(score.n, score.diverged) for score in final_scores(load_groups(tmp_path))] == [(0, 1)]
