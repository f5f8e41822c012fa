"""Seconds to render 10 s of 1080p at 30 fps, and how many of them are drawing."""

import contextlib
import statistics
import tempfile
import time
from collections import deque
from collections.abc import Callable

from PIL import Image

import nodetool_jupyter as nt
from nodetool_jupyter.media.timelines.rendering import frames_at

CASES = {
    "A title that fades in": 'v.series([v.scene("a", 10, (s) => s.text("Hello", { size: 120 }).enter())]);',
    "Three scenes of moving text and shapes, with crossfades": """
        const card = (colour) => v.scene(colour, 11 / 3, (s) => {
          s.fill(colour);
          s.text("A year at the harbour", { size: 120, weight: 700, y: -200 }).enter({ from: { opacity: 0, blur: 9 } });
          s.stagger([-400, 0, 400], 0.2, (x) => s.ellipse(200, "gold", { x }).enter({ from: { scale: 0 } }).exit());
          s.rect(120, 120, "white", { y: 300, r: 20 }).loop({ rotation: [0, 90] }, 1);
        });
        const fade = v.transition("crossfade", 0.5);
        v.series([card("navy"), fade, card("teal"), fade, card("maroon")]);""",
    "A picture that zooms throughout, under a title": """
        v.series([v.scene("a", 10, (s) => {
          s.image(inputs.photo, { fit: "cover" }).animate({ scale: [1, 1.2] }, { ease: "linear" });
          s.text("Hello", { size: 120 }).enter();
        })]);""",
}
_SCRIPT = """import { video } from "@nodetool-ai/sandbox-timeline"; const v = video(); CASE
await output("id", (await v.save(nodetool.timelines)).timeline_id);"""


def _timed(work: Callable[[], object]) -> str:
    rounds = []
    for _ in range(3):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        rounds.append((time.perf_counter() - wall, time.process_time() - cpu))
    return " | ".join(f"{statistics.median(column):.1f}" for column in zip(*rounds, strict=True))


def _row(name: str, photo: Image.Image) -> str:
    run = nt.jsscripts.run_code(_SCRIPT.replace("CASE", CASES[name]), {"photo": photo})
    timeline = nt.timelines.get(run.outputs["id"])
    drawing = _timed(lambda: deque(frames_at(timeline._document, (n / 30 for n in range(300))), 0))
    return f"| {name} | {_timed(timeline.render)} | {drawing.partition(' | ')[2]} |"


def main() -> None:
    photo = Image.merge("RGB", [Image.effect_mandelbrot((3000, 2000), (-2, -1, 1, 1), n) for n in (20, 60, 180)])
    print("| Timeline | Seconds | CPU seconds | Of those, drawing |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in CASES:
            print(_row(name, photo), flush=True)


if __name__ == "__main__":
    main()
