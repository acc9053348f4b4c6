"""Draws the gallery's pictures: all of them, or those that are named.

    python docs/tools/draw_gallery.py [grid dbscan ...]

Some show times, so run it on a machine that is otherwise idle.
"""

import runpy
import sys
from pathlib import Path

import matplotlib
from PIL import Image

EXAMPLES = Path(__file__).parents[1] / "examples"

if __name__ == "__main__":
    matplotlib.use("agg")
    for name in sys.argv[1:] or sorted(script.stem for script in EXAMPLES.glob("*.py")):
        figure = runpy.run_path(str(EXAMPLES / f"{name}.py"))["draw"]()
        figure.set_dpi(90)
        figure.canvas.draw()
        picture = Image.frombuffer(
            "RGBA", figure.canvas.get_width_height(), figure.canvas.buffer_rgba()
        )
        if name != "photograph":  # whose colors are its point
            picture = picture.quantize(255)
        picture.save(EXAMPLES / f"{name}.png", optimize=True)
        print(name)
