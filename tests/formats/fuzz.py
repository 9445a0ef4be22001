"""Fuzzes the parsers of models and sketches: `python fuzz.py CORPUS -max_total_time=600`.

Each input's size and checksum are corrected, so that mutations reach the section parsers.
"""

import json
import struct
import sys
import zlib
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["whovox", "whovox_trainer"]):
    from whovox import Model, ModelError
    from whovox.enrolled_set import EnrolledSet
    from whovox.storage.model_file import decode_model, encode_model
    from whovox_trainer.sketch import sketch_file


def parse_input(data):
    covered_bytes = data[8:12] + struct.pack("<I", len(data)) + data[16:]
    data = data[:4] + struct.pack("<I", zlib.crc32(covered_bytes)) + covered_bytes
    with suppress(ModelError):
        if data.startswith(sketch_file.MAGIC):
            json.dumps(sketch_file.decode_sketch(data).describe())
        else:
            model_file = decode_model(data)
            model = Model.from_enrolled_set(EnrolledSet.from_model_file(model_file))
            json.dumps([model.base.describe(), model.speakers, model.threshold])
            assert decode_model(encode_model(model_file)).names == model_file.names


if __name__ == "__main__":
    atheris.Setup(sys.argv, parse_input)
    atheris.Fuzz()
