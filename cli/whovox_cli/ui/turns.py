"""Prints the turns of a recording, as plain text, JSON or RTTM."""

import whovox
from whovox.speaker_names import format_turn_speaker
from whovox_cli.ui import output


def print_turns(
    file: str,
    turns: list[whovox.Turn],
    *,
    as_json: bool,
    rttm_file_id: str | None,
    with_clusters: bool,
) -> None:
    """Print a line per turn: in the form of `diarize`, or without clusters that of `identify`."""
    from whovox import rttm

    if not turns:
        output.print_message(f"{file}: no speech")
    for turn in turns:
        if as_json:
            fields = {"file": file, "start": turn.start, "end": turn.end}
            if with_clusters:
                fields |= {"cluster": turn.cluster, "speaker": turn.speaker, "score": turn.score}
            else:
                fields |= {"speaker": turn.speaker, **output.make_reason_field(turn.reason)}
            output.print_json(fields)
        elif rttm_file_id is not None:
            output.print_result(rttm.format_turn(rttm_file_id, turn, with_cluster=with_clusters))
        else:
            interval = " - ".join(map(output.format_timestamp, (turn.start, turn.end)))
            summary = _describe_cluster(turn) if with_clusters else _describe_speaker(turn)
            output.print_result(f"{output.escape_unprintable(file)}: {interval}  {summary}")


def _describe_speaker(turn: whovox.Turn) -> str:
    return output.format_speaker(turn.speaker) + output.format_reason(turn.reason)


def _describe_cluster(turn: whovox.Turn) -> str:
    if turn.speaker is not None:
        return f"{format_turn_speaker(turn)}  cluster {turn.cluster}, score {turn.score:.1f}"
    reason = None if turn.reason == "no_speakers" else turn.reason
    return format_turn_speaker(turn) + output.format_reason(reason)
