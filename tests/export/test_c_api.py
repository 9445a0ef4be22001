"""The C API, against the Python API."""

import ctypes
import struct
import zlib

import numpy as np
import pytest

import whovox_export
from whovox import Base, Model
from whovox.kernels.parameters import BaseParameters
from whovox.scoring import convert_to_bits
from whovox.storage.container import pack_container, unpack_container
from whovox.storage.model_file import MODEL_MAGIC, MODEL_VERSION

OK, MISALIGNED, BAD_MAGIC, TRUNCATED, BAD_CHECKSUM, BAD_VERSION, MALFORMED = range(7)
OTHER_BASE, FULL, NO_SUCH_SPEAKER, BAD_NAME, TOO_LITTLE_SPEECH = range(7, 12)
NOT_INITIALISED, RECORD_IN_USE = 13, 14
NO_SCORE = -(2**31)
RECORD_BYTES = 1372
STATES = ("silence", "unknown", "speaker")


def read_scores(device):
    count = device.speaker_count()
    return {
        device.name(index).decode(): convert_to_bits(device.score(index)) for index in range(count)
    }


def create_record(device, name, samples):
    record = ctypes.create_string_buffer(RECORD_BYTES)
    assert device.enrol_begin(record, name) == OK
    device.enrol_push(record, samples)
    assert device.enrol_finish(record) == OK
    return record.raw


def recompute_checksum(data):
    return data[:4] + struct.pack("<I", zlib.crc32(data[8:])) + data[8:]


def identify_utterance(device, samples):
    device.begin_utterance()
    assert not device.push(samples)
    return device.finish_utterance()


def enroll_and_add(device, name, samples):
    """Return the record buffer, which `device` uses in place."""
    record = ctypes.create_string_buffer(create_record(device, name, samples), RECORD_BYTES)
    assert device.add(record, ctypes.c_size_t(RECORD_BYTES)) == OK
    return record


@pytest.mark.parametrize("chunk_length", [7, 160, 1001])
def test_push_gives_host_events_at_any_chunk_length(create_device, model, speech, chunk_length):
    samples, device, changes = speech["conversation"][:200_000], create_device(model), []
    for offset in range(0, len(samples), chunk_length):
        if device.push(chunk := samples[offset : offset + chunk_length]):
            answer = device.read()
            time = (offset + len(chunk) - answer.age) // 160 / 100
            changes.append((time, STATES[answer.state], answer.name and answer.name.decode()))
    stream = model.stream()
    assert changes == [(event.time, event.state, event.speaker) for event in stream.push(samples)]
    assert len(changes) >= 2
    assert read_scores(device) == stream.scores


def test_reset_returns_to_silence_and_keeps_speakers(create_device, model, speech):
    device, new_device = create_device(model), create_device(model)
    device.push(speech["Linda"][:64000])
    device.reset()
    assert (device.read().state, device.score(0)) == (0, NO_SCORE)
    for instance in (device, new_device):
        instance.push(speech["John"][:64000])
    assert read_scores(device) == read_scores(new_device)


def test_utterance_matches_host_after_other_speaker(create_device, model, speech):
    device, stream = create_device(model), model.stream()
    for recogniser in (device, stream):
        recogniser.push(speech["Linda"][:80000])
    command = speech["John"][:40000]
    answer = identify_utterance(device, command)
    stream.begin_utterance()
    stream.push(command)
    expected = stream.finish_utterance()
    assert answer.name.decode() == expected.speaker == list(model.speakers)[1]
    assert read_scores(device) == expected.scores
    assert device.read().state == 0


def test_finish_utterance_returns_silence_without_begin(create_device, model, speech):
    device = create_device(model)
    device.push(speech["Linda"][:80000])
    assert (device.finish_utterance().state, device.score(0)) == (0, NO_SCORE)


def test_set_threshold_persists_after_speaker_removal(create_device, model, speech):
    device = create_device(model)
    device.set_threshold(2**31 - 1)
    assert device.forget(2) == OK
    answer = identify_utterance(device, speech["John"])
    assert (answer.state, answer.speaker, answer.name, answer.likeliest) == (1, -1, None, 1)
    device.set_threshold(NO_SCORE)
    assert identify_utterance(device, speech["John"]).speaker == 1


def test_closed_set_accepts_tied_speaker(create_device, export_directory, model, speech):
    header = (export_directory / "include/whovox.h").read_text()
    closed_set = int(header.partition("#define WHOVOX_CLOSED_SET (")[2].partition(")")[0])
    device = create_device(model)
    assert device.add(create_record(device, "Twin", speech["John"])) == OK
    assert identify_utterance(device, speech["John"]).speaker == -1
    device.set_threshold(closed_set)
    assert identify_utterance(device, speech["John"]).speaker == 1
    assert identify_utterance(device, speech["John"] * 0).speaker == -1
    device.push(speech["John"][:48000])
    assert device.read().speaker == 1


def test_record_has_host_template_in_documented_layout(create_device, model, speech):
    record = create_record(create_device(Model(model.base)), "Zoë", speech["Linda"])
    fields = struct.pack("<III64s", 1, RECORD_BYTES, model.base.fingerprint, "Zoë".encode())
    host_bytes = model.enrolled_set.templates[0].tobytes() + model.enrolled_set.stats[0].tobytes()
    assert record == recompute_checksum(b"WVXS0000" + fields + host_bytes)


def test_enrol_resume_adds_speech_after_reboot(create_device, model, speech):
    first_part, second_part = speech["Cori"][:160_000], speech["Cori"][160_000:]
    stored, host_model = (
        create_record(create_device(Model(model.base)), "Cori", first_part),
        Model(model.base),
    )
    device, record = create_device(Model(model.base)), ctypes.create_string_buffer(RECORD_BYTES)
    assert device.enrol_resume(record, stored) == OK
    assert device.enrol_finish(record) == TOO_LITTLE_SPEECH
    device.enrol_push(record, second_part)
    assert device.enrol_finish(record) == OK
    host_model.enroll("Cori", first_part, rate=16000)
    host_model.enroll("Cori", second_part, rate=16000)
    assert record.raw[84:344] == host_model.enrolled_set.templates.tobytes()
    assert (device.add(stored), device.add(record.raw), device.speaker_count()) == (OK, OK, 1)
    device.reset()
    identify_utterance(device, first_part)
    assert read_scores(device) == host_model.identify(first_part, rate=16000).scores


def test_enrolment_reports_progress_and_rejects_too_little_speech(create_device, model, speech):
    device, record = create_device(Model(model.base)), ctypes.create_string_buffer(RECORD_BYTES)
    device.enrol_begin(record, "Ann")
    assert device.enrol_push(record, np.zeros(160_000, np.int16)).speech_ms == 0
    early_progress = device.enrol_push(record, speech["Linda"][:20000])
    assert 300 < early_progress.speech_ms <= 1250
    assert not early_progress.enough
    assert device.enrol_finish(record) == TOO_LITTLE_SPEECH
    assert device.add(record.raw) == BAD_MAGIC
    late_progress = device.enrol_push(record, np.tile(speech["Linda"], 2))
    assert 0 < early_progress.percent < 50
    assert (late_progress.percent, late_progress.enough) == (100, True)
    assert device.enrol_finish(record) == OK


@pytest.mark.parametrize("name", ["", "x" * 64])
def test_enrolment_rejects_empty_or_overlong_name(create_device, model, speech, name):
    device, record = create_device(Model(model.base)), ctypes.create_string_buffer(RECORD_BYTES)
    assert device.enrol_begin(record, name) == BAD_NAME
    device.enrol_push(record, speech["Linda"])
    assert device.enrol_finish(record) == BAD_NAME


def test_add_accepts_record_only_for_same_base(create_device, model, speech):
    record = create_record(create_device(Model(model.base)), "Ann", speech["Linda"])
    assert create_device(model).add(record) == OK
    parameters = model.base.parameters.copy()
    parameters.margin_q8 += 1
    assert create_device(Model(Base(parameters))).add(record) == OTHER_BASE


def test_add_rejects_partly_written_record(create_device, model, speech):
    device = create_device(Model(model.base))
    record = create_record(device, "Ann", speech["Linda"])
    for written_bytes in range(RECORD_BYTES):
        assert device.add(record[:written_bytes].ljust(RECORD_BYTES, b"\xff")) != OK
    assert device.add(record[:-4]) == TRUNCATED
    assert device.add(recompute_checksum(record[:-4] + b"\xff\xff\xff\x7f")) == MALFORMED
    assert device.speaker_count() == 0


def test_forget_shifts_indices_and_frees_capacity(create_device, model, speech):
    device, names = create_device(model), list(model.speakers)
    record = create_record(device, "0", speech["Linda"])
    records = [recompute_checksum(record[:20] + b"%d" % index + record[21:]) for index in range(5)]
    assert [device.add(record) for record in records] == [OK, OK, OK, OK, FULL]
    assert (device.forget(7), device.forget(-1)) == (NO_SUCH_SPEAKER, NO_SUCH_SPEAKER)
    assert device.forget(device.find(names[0])) == OK
    assert (device.find(names[0]), device.find(names[1]), device.find("3")) == (-1, 0, 5)
    assert device.add(records[4]) == OK
    assert identify_utterance(device, speech["John"]).name.decode() == names[1]


def test_enrolment_rejects_record_in_use_by_other_speaker(create_device, model, speech):
    device = create_device(Model(model.base))
    stored_bob = create_record(device, "Bob", speech["John"])
    record = enroll_and_add(device, "Ada", speech["Linda"])
    stored_ada = record.raw
    assert device.enrol_begin(record, "Bob") == RECORD_IN_USE
    assert device.enrol_begin(record, "") == RECORD_IN_USE
    assert device.enrol_resume(record, stored_bob) == RECORD_IN_USE
    device.enrol_push(record, speech["John"])
    assert device.enrol_finish(record) == MALFORMED
    assert record.raw == stored_ada
    assert identify_utterance(device, speech["Linda"]).name == b"Ada"


def test_record_is_reusable_after_adding_a_copy(create_device, model, speech):
    device = create_device(Model(model.base))
    record = enroll_and_add(device, "Ada", speech["Linda"])
    assert device.add(record.raw) == OK
    assert device.enrol_begin(record, "Bo") == OK
    device.enrol_push(record, speech["John"])
    assert device.enrol_finish(record) == OK
    assert record.raw == create_record(device, "Bo", speech["John"])
    assert device.add(record.raw) == OK
    assert [identify_utterance(device, speech[key]).name for key in ("Linda", "John")] == [
        b"Ada",
        b"Bo",
    ]


def test_add_rejects_buffer_overwritten_with_other_speaker(create_device, model, speech):
    device = create_device(model)
    record = enroll_and_add(device, "Ada", speech["Linda"])
    assert device.forget(0) == OK  # This changes Ada's index.
    assert device.add(record, ctypes.c_size_t(RECORD_BYTES)) == OK
    record.raw = create_record(device, "Bob", speech["John"])
    assert device.add(record, ctypes.c_size_t(RECORD_BYTES)) == RECORD_IN_USE
    assert device.forget(2) == OK
    assert device.add(record, ctypes.c_size_t(RECORD_BYTES)) == OK


@pytest.mark.parametrize("function", ["begin", "resume"])
def test_enrolment_in_place_keeps_speaker_until_finished(create_device, model, speech, function):
    device = create_device(Model(model.base))
    other_enrolment = create_record(device, "Ada", speech["John"])
    record = enroll_and_add(device, "Ada", speech["Linda"])
    device.reset()
    expected_score = identify_utterance(device, speech["Linda"]).score_q8
    if function == "begin":
        assert device.enrol_begin(record, "Ada") == OK
    else:
        assert device.enrol_resume(record, other_enrolment) == OK
    assert device.enrol_finish(record) == TOO_LITTLE_SPEECH
    device.reset()
    answer = identify_utterance(device, speech["Linda"])
    assert (answer.name, answer.score_q8) == (b"Ada", expected_score)
    device.enrol_push(record, speech["John"])
    assert device.enrol_finish(record) == OK
    assert identify_utterance(device, speech["John"]).name == b"Ada"


def test_status_functions_fail_after_failed_init(create_device, model, speech):
    device, record = create_device(model), ctypes.create_string_buffer(RECORD_BYTES)
    stored = create_record(device, "Ada", speech["Linda"])
    assert device.init(b"\xff" * 64) == BAD_MAGIC
    statuses = [
        device.enrol_begin(record, "Ada"),
        device.enrol_resume(record, stored),
        device.enrol_finish(record),
        device.add(stored),
        device.forget(0),
    ]
    assert statuses == [NOT_INITIALISED] * 5
    assert record.raw == bytes(RECORD_BYTES)


def test_answer_has_reason_only_when_unknown(create_device, library, model, speech):
    device, samples = create_device(Model(model.base)), speech["Linda"]
    reasons = [identify_utterance(device, samples).reason, device.read().reason]
    assert device.add(create_record(device, "Ada", samples)) == OK
    reasons.append(identify_utterance(device, samples).reason)
    reasons.append(
        identify_utterance(device, np.append(np.zeros(8000, np.int16), samples[16000:18400])).reason
    )
    assert device.add(create_record(device, "Duplicate", samples)) == OK
    reasons.append(identify_utterance(device, samples).reason)
    device.set_threshold(2**31 - 1)
    reasons.append(identify_utterance(device, samples).reason)
    expected = [
        b"no_speakers",
        None,
        None,
        b"insufficient_speech",
        b"ambiguous",
        b"below_threshold",
    ]
    assert [library.whovox_get_reason_name(reason) for reason in reasons] == expected
    assert [library.whovox_get_reason_name(reason) for reason in (-1, 5)] == [None, None]


def test_init_reports_invalid_blob_and_then_ignores_audio(create_device, model, speech):
    valid_blob = whovox_export.encode_blob(model)
    sections = unpack_container(valid_blob, MODEL_MAGIC, MODEL_VERSION)

    def replace_sections(**payloads):
        replacements = {tag.encode(): payload for tag, payload in payloads.items()}
        return pack_container(MODEL_MAGIC, MODEL_VERSION, sections | replacements)

    def replace_field(name, value):
        offset = BaseParameters.get_field_offset(name)
        return base[:offset] + struct.pack("<i", value) + base[offset + 4 :]

    base, templates, names = sections.values()
    for blob, expected_status in [
        (b"\xff" * 64, BAD_MAGIC),
        (b"", TRUNCATED),
        (valid_blob[:-4], TRUNCATED),
        (valid_blob[:900] + bytes([valid_blob[900] ^ 1]) + valid_blob[901:], BAD_CHECKSUM),
        (pack_container(MODEL_MAGIC, 1, sections), BAD_VERSION),
        (pack_container(MODEL_MAGIC, 99, sections), BAD_VERSION),
        (replace_sections(BASE=base[:-4]), MALFORMED),
        (replace_sections(BASE=base[:40]), MALFORMED),
        (replace_sections(BASE=replace_field("frontend", 0)), MALFORMED),
        (replace_sections(BASE=replace_field("layer_count", -1)), MALFORMED),
        (replace_sections(ROWS=templates[:-4]), MALFORMED),
        (replace_sections(NAME=names[:-1]), MALFORMED),
        (replace_sections(NAME=names + b"more\0"), MALFORMED),
        (replace_sections(ROWS=templates * 3, NAME=names * 3), FULL),
    ]:
        device = create_device(model)
        assert device.init(blob) == expected_status
        assert not device.push(speech["Linda"][:48000])
        assert (device.speaker_count(), device.finish_utterance().state) == (0, 0)
    misaligned_buffer = ctypes.create_string_buffer(b"\0\0" + valid_blob)
    assert (
        create_device().init(ctypes.byref(misaligned_buffer, 2), ctypes.c_size_t(len(valid_blob)))
        == MISALIGNED
    )
    assert create_device().init(valid_blob + b"\xff" * 4096) == OK


@pytest.mark.parametrize(("amplitude", "offset"), [(3, 0), (1000, -500), (60000, 0)])
def test_measure_reports_level_and_clipping(library, amplitude, offset):
    waveform = np.clip(offset + amplitude * np.sin(np.arange(65535) * 0.3), -32768, 32767)
    samples = waveform.astype(np.int16)
    level = library.whovox_measure(samples.ctypes, ctypes.c_size_t(len(samples)))
    assert level.rms_db_q8 / 256 == pytest.approx(20 * np.log10(samples.std() / 32768), abs=0.1)
    assert level.offset == pytest.approx(samples.mean(), abs=1)
    assert level.peak == np.abs(samples.astype(int)).max()
    assert level.clipped == (np.abs(samples.astype(int)) >= 0.99 * 32767).sum()
    assert library.whovox_measure(None, ctypes.c_size_t(0)).rms_db_q8 == -96 * 256
