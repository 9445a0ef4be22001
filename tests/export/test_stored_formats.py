"""Stored models and device records of each format version, in the exported C."""

from pathlib import Path

import pytest

import whovox_export
from whovox import Model
from whovox.scoring import convert_to_bits

FORMATS_DIRECTORY = Path(__file__).parents[1] / "formats"
FILE_STEMS = {"vq": "codebook", "encoder": "encoder"}
OK, OTHER_BASE, NO_ENCODERS = 0, 7, 12


def test_version_1_record_is_valid_with_its_migrated_base(create_device, model, speech):
    """The first version's C wrote the record, of John's recording under the name Jack."""
    path = FORMATS_DIRECTORY / "version1" / FILE_STEMS[model.base.backend]
    record = path.with_suffix(".record").read_bytes()
    host_model = Model(path.with_suffix(".wvx"))
    device = create_device(host_model)
    assert device.add(record) == OK
    device.begin_utterance()
    device.push(speech["John"][:64000])
    answer = device.finish_utterance()

    host_model.enroll("Jack", speech["John"], rate=16000)
    expected_score = host_model.identify(speech["John"][:64000], rate=16000).scores["Jack"]
    assert answer.name == b"Jack"
    # Opus decoders may round a sample differently.
    assert convert_to_bits(answer.score_q8) == pytest.approx(expected_score, abs=0.2)
    assert create_device(Model("selected")).add(record) == OTHER_BASE


def test_init_rejects_encoder_that_needs_more_ram(create_device):
    blob = whovox_export.encode_blob(Model("large"))
    assert create_device().init(blob) == NO_ENCODERS
