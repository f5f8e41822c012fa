"""Five image steps on a 12-megapixel photo: as nodes, from JavaScript, and directly on Pillow.

python -m benchmarks.media
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image, ImageFilter, ImageOps

import nodetool_jupyter as nt

from .timing import interleaved, report

CODE = """
let x = await image.crop(inputs.photo, {x: 100, y: 100, width: 3800, height: 2800});
x = await image.adjust(x, {invert: 1});
x = await image.rotate(x, 90);
x = await image.resize(x, {width: 2100, height: 2850, fit: "fill"});
await output("out", await image.adjust(x, {blur: 2}));
"""
STEPS = {
    "nodetool.image.Crop": {"left": 100, "top": 100, "right": 3900, "bottom": 2900},
    "lib.image.color.Invert": {},
    "nodetool.image.RotateAndFlip": {"angle": 90},
    "nodetool.image.Resize": {"width": 2100, "height": 2850},
    "nodetool.image.Blur": {"size": 2},
}


def write_photo(path):
    """Smooth shapes under grain, which makes a JPEG of a camera's size."""
    chance = np.random.default_rng(0)
    shapes = Image.fromarray(chance.integers(20, 230, (30, 40, 3), np.uint8)).resize((4000, 3000))
    Image.fromarray(np.asarray(shapes) + chance.integers(0, 12, (3000, 4000, 1), np.uint8)).save(path, quality=90)


def on_pillow(path):
    image = ImageOps.invert(Image.open(path).crop((100, 100, 3900, 2900))).transpose(Image.Transpose.ROTATE_270)
    return image.resize((2100, 2850), Image.Resampling.LANCZOS).filter(ImageFilter.GaussianBlur(2))


def chain(*steps):
    wf = nt.Workflow()
    last = wf.add("nodetool.input.ImageInput", name="photo")
    for kind, port, values in steps:
        last = wf.add(kind, **{port: last}, **values)
    wf.add("nodetool.output.Output", name="out", value=last)
    return lambda path: wf.run({"photo": path}, cache=False)["out"]


def cpu_seconds():
    """The sandbox's workers count too."""
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_photo(photo := Path("photo.jpg"))
        nodes = chain(*((kind, "image", values) for kind, values in STEPS.items()))
        guest = chain(("nodetool.code.Code", "photo", {"code": CODE}))
        assert nodes(photo).to_pil().tobytes() == guest(photo).to_pil().tobytes() == on_pillow(photo).tobytes()
        contenders = {"nodes": lambda: nodes(photo), "guest": lambda: guest(photo), "Pillow": lambda: on_pillow(photo)}
        seconds = interleaved(contenders, clock=cpu_seconds)
        for name, title in (("nodes", "Five nodes"), ("guest", "Five calls from JavaScript")):
            report(title, {name: seconds[name], "Pillow": seconds["Pillow"]}, "CPU ms", 1e3)
