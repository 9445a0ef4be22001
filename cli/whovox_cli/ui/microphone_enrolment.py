"""Records an enrolment from the microphone, with a passage for the speaker to read."""

import sys
from contextlib import ExitStack

import whovox
from whovox_cli.ui import output

# About 30 s of speech that covers most English phonemes.
_PASSAGE = (
    "On a bright morning in June, we took the old blue van up the coast road. The hedges were "
    "thick with flowers, and a sharp wind pushed the clouds towards the hills. We stopped at a "
    "village shop for cheese, oranges and a jar of honey, then asked a young boy which path led "
    "to the beach. He pointed beyond the church and wished us a good journey. As usual, it was "
    "much further than we thought, but the view over the water made every step a pleasure. "
    "If you reach the end, start again, or say anything you like in any language."
)
# This long without speech means that the microphone is wrong or that the speaker has finished.
_SILENCE_TIMEOUT_SECONDS = 10


def record_enrolment(
    name: str, base: whovox.Base, target_seconds: float, device: str | None, channel: int | None
) -> whovox.Enrolment:
    """Record `target_seconds` of speech, or less if the silence timeout expires first."""
    from whovox.audio import SAMPLE_RATE
    from whovox.audio.microphone import Microphone
    from whovox_cli.ui.displays import EnrolmentDisplay

    enrolment = whovox.Enrolment(base)
    with ExitStack() as stack:
        microphone = stack.enter_context(Microphone(device, channel=channel))
        output.print_message(f'Recording from "{microphone.device.name}".')
        display = None
        if sys.stderr.isatty():
            display = stack.enter_context(EnrolmentDisplay(name, _PASSAGE, target_seconds))
        else:
            output.print_message(f"Read this in your usual voice: {_PASSAGE}")
        silence_length = 0
        for chunk in microphone:
            previous_seconds = enrolment.seconds
            enrolment.push(chunk)
            has_speech = enrolment.seconds > previous_seconds
            silence_length = 0 if has_speech else silence_length + len(chunk)
            if display:
                display.update_meters(enrolment)
            if enrolment.seconds >= target_seconds:
                break
            if silence_length >= _SILENCE_TIMEOUT_SECONDS * SAMPLE_RATE:
                output.print_message(f"Stopped after {_SILENCE_TIMEOUT_SECONDS} s without speech.")
                break
    return enrolment
