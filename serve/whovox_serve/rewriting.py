"""The changes that the proxy makes to events. It forwards all others byte for byte."""

from wyoming.event import Event

from whovox.escaping import escape_unprintable
from whovox_serve.identification import Identification

# Home Assistant names the entity after the program, so the upstream's name alone is ambiguous.
PROGRAM_SUFFIX = " + whovox"


def rewrite_info(event: Event) -> Event:
    """Return the speech-to-text programs of an `info` event, with PROGRAM_SUFFIX on their names."""
    programs = event.data.get("asr")
    renamed_programs = [
        program | {"name": f"{program.get('name')}{PROGRAM_SUFFIX}"}
        for program in (programs if isinstance(programs, list) else ())
        if isinstance(program, dict)
    ]
    return Event(event.type, {"asr": renamed_programs})


def rewrite_selection(event: Event) -> Event:
    """Return a `select-program` event with the upstream's name of the program."""
    name = str(event.data.get("name")).removesuffix(PROGRAM_SUFFIX)
    return Event(event.type, event.data | {"name": name})


def rewrite_transcript(
    event: Event, result: Identification, *, tag: bool, is_rejected: bool
) -> Event:
    """Return a `transcript` event with the speaker and the score in its context."""
    context, text = event.data.get("context"), event.data.get("text")
    context = context if isinstance(context, dict) else {}
    data = event.data | {"context": context | {"speaker": result.speaker, "score": result.score}}
    if is_rejected:
        data["text"] = ""
    elif tag and result.speaker is not None and isinstance(text, str) and text.strip():
        data["text"] = f"[{escape_unprintable(result.speaker)}] {text}"
    return Event(event.type, data, event.payload)
