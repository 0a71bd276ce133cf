"""inference on video. MASKWRIGHT_FFMPEG chooses the ffmpeg that it uses, but not the tests' own."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

pytestmark = pytest.mark.skipif(not shutil.which("ffprobe"), reason="needs ffmpeg")

INFER = ("inference", "-m", "pruned.safetensors", "-o", "out", "-i")
LOSSLESS = ("-c:v", "png")


def ffmpeg(*arguments, data=None):
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout


def write_clip(file, frames, *options):
    size = "{1}x{0}".format(*frames[0].shape)
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", size, "-r", 10, "-i", "-"]
    ffmpeg(*raw, *options, f"file:{file}", data=np.stack(frames).tobytes())


def probe(file):
    """The video stream, and the time of each frame that a player gets."""
    entries = "stream:frame=best_effort_timestamp_time"
    command = ["ffprobe", "-v", "error", "-of", "json", "-show_entries", entries, f"file:{file}"]
    found = json.loads(subprocess.check_output(command))
    return found["streams"][0], [float(x["best_effort_timestamp_time"]) for x in found["frames"]]


def scene():
    return np.array(Image.open("images/val/0042.png"))


def test_a_clip_gives_what_its_frames_give(maskwright, home):
    files = sorted(Path("images/val").iterdir())
    frames = [np.array(Image.open(file)) for file in files]
    name = "-pipe:1 $x%d.mov"
    write_clip(name, frames, *LOSSLESS)
    maskwright(*INFER, "images/val", "evaluate.batch_size=2")
    stills = pd.read_csv("out/objects.csv")
    for _ in range(2):
        maskwright(*INFER, f"./{name}", "evaluate.batch_size=2", "--id_masks")
    objects = pd.read_csv("out/objects.csv")
    assert len(objects) >= 6 and objects.iloc[:, 3:].equals(stills.iloc[:, 3:])
    assert list(pd.read_csv("out/counts.csv").time) == [0, 0.1, 0.2, 0.3]
    assert tifffile.imread(f"out/ids/{name[:-4]}.tif").shape == (4, 64, 64)

    clip = Path(f"out/overlays/{name[:-4]}.mp4")
    stream, _ = probe(clip)
    wanted = {"codec_name": "h264", "pix_fmt": "yuv420p", "avg_frame_rate": "10/1"}
    assert {key: stream[key] for key in wanted} == wanted and stream["level"] <= 30
    shown = ffmpeg("-i", f"file:{clip}", "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    drawn = np.stack([Image.open(f"out/overlays/{file.name}") for file in files]).astype(int)
    assert np.abs(np.frombuffer(shown, np.uint8).reshape(drawn.shape) - drawn).mean() < 12

    write_clip(clip, frames)
    assert "is in the way" in maskwright(*INFER, f"./{name}", status=2).stderr


def test_rotation_odd_sizes_and_uneven_times(maskwright, home):
    upright = scene()[:, :61]
    uneven = ["-vf", "setpts=N*N", "-vsync", "passthrough"]
    write_clip("flat.mov", [np.rot90(upright, -1)] * 6, *uneven, *LOSSLESS)
    movie = bytearray(Path("flat.mov").read_bytes())
    matrix = movie.rindex(b"tkhd") + 44  # As a phone says: turn it a quarter anticlockwise.
    movie[matrix : matrix + 20] = np.array([0, -65536, 0, 65536, 0], ">i4").tobytes()
    Path("phone.mov").write_bytes(movie)
    Image.fromarray(upright).save("still.png")
    assert "warning" not in maskwright(*INFER, "phone.mov", "still.png").stderr
    counts = pd.read_csv("out/counts.csv")
    assert counts["total area"].nunique() == 1 and counts.total[0] > 0
    stream, times = probe("out/overlays/phone.mp4")
    assert (stream["width"], stream["height"]) == (62, 64)
    assert times == pytest.approx([0, 0.1, 0.4, 0.9, 1.6, 2.5]) == list(counts.time[:-1])


def test_ids_last_through_missed_frames(maskwright, home):
    frames = [np.roll(scene(), step // 2, axis=1) for step in range(8)]
    frames[3] = frames[4] = np.zeros_like(frames[0])
    write_clip("a.mov", frames, *LOSSLESS)
    maskwright(*INFER, "a.mov", "--track")
    counts, objects = pd.read_csv("out/counts.csv"), pd.read_csv("out/objects.csv")
    assert list(counts.total[3:5]) == [0, 0]
    assert counts.distinct.iloc[-1] == counts.total[0] == objects.object.nunique() > 0
    assert (np.abs(objects.groupby("object").centroid_y.diff().dropna()) < 1.5).all()


def test_a_cut_off_clip_gives_what_is_left(maskwright, home):
    write_clip("whole.mkv", [scene()] * 10, *LOSSLESS)
    whole = Path("whole.mkv").read_bytes()
    Path("cut.mkv").write_bytes(whole[: len(whole) // 2])
    assert "cut.mkv: is cut off or damaged" in maskwright(*INFER, "cut.mkv").stderr
    assert 3 <= len(pd.read_csv("out/counts.csv")) == len(probe("out/overlays/cut.mp4")[1]) <= 5

    Path("text.mp4").write_text("no video")
    assert "text.mp4: is no video" in maskwright(*INFER, "text.mp4", status=2).stderr
    assert "save the frames" in maskwright(*INFER, "whole.mkv", "--annotations", status=2).stderr
    absent = os.environ | {"MASKWRIGHT_FFMPEG": str(home / "absent")}
    assert "apt install ffmpeg" in maskwright(*INFER, "cut.mkv", env=absent, status=2).stderr
    assert not list(home.rglob("*.partial"))


def test_ctrl_c_leaves_whole_files(bin_dir, home):
    write_clip("long.mp4", [scene()] * 5000, "-preset", "ultrafast")
    process = subprocess.Popen(
        [bin_dir / "maskwright", *INFER, "long.mp4"], stderr=subprocess.PIPE, start_new_session=True
    )
    while process.poll() is None and not list(Path("out/overlays").glob(".*")):
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGINT)  # As a terminal sends it.
    assert b"stopped before the end" in process.communicate()[1] and process.returncode == 1
    counts = pd.read_csv("out/counts.csv")
    assert list(counts.frame) == list(range(1, len(counts) + 1)) and 0 < len(counts) < 5000
    assert counts.total.sum() == len(pd.read_csv("out/objects.csv"))
    assert len(probe("out/overlays/long.mp4")[1]) == len(counts)
    assert len(json.loads(Path("out/images.json").read_text())["images"]) == len(counts)
