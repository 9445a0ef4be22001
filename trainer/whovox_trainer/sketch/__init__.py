"""Sketches: fixed-size samples of the empirical characteristic function of speech or arrays.

sketch = sketch_files(["recordings"])
save(sketch + sketch_files(["more"], like=sketch), "office.wvs")
"""

from whovox_trainer.sketch.accumulation import Design, sketch_files, sketch_stream
from whovox_trainer.sketch.errors import SketchError
from whovox_trainer.sketch.frequencies import Frequencies
from whovox_trainer.sketch.sketch import Sketch
from whovox_trainer.sketch.sketch_file import add_to_file, is_sketch_file, load, merge_files, save

__all__ = [
    "Design",
    "Frequencies",
    "Sketch",
    "SketchError",
    "add_to_file",
    "is_sketch_file",
    "load",
    "merge_files",
    "save",
    "sketch_files",
    "sketch_stream",
]
