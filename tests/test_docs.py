"""Runs the examples in the docs, in page order, and checks their commands and links."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import typer

from whovox.audio import SAMPLE_RATE, read_audio
from whovox_cli.main import app

ROOT = Path(__file__).parent.parent
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]
}
CODE_BLOCK_PATTERN = re.compile(r"(<!-- not run: .*? -->\n)?```(sh|python|c)\n(.*?)```", re.DOTALL)
FIRMWARE_PROTOTYPES = "void halt(void); void show(const char *name);\n"


def find_runnable_blocks(page):
    """Return the language and the code of each block of `page` without a "not run" comment."""
    blocks = CODE_BLOCK_PATTERN.findall(PAGES[page])
    return [(language, code) for skip_comment, language, code in blocks if not skip_comment]


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory, shared_directory, demo_directory, conversation):
    """A directory with the input files that the examples name."""
    directory = tmp_path_factory.mktemp("examples")
    ada, bob = read_audio(demo_directory / "Linda.opus"), read_audio(demo_directory / "John.opus")
    recordings = {"ada": ada, "bob": bob, "clip": conversation[:64000], "meeting": conversation}
    recordings |= {"people/Ada/1": ada, "people/Bob/1": bob}
    speaker_directories = sorted((shared_directory / "speech/train/librispeech").iterdir())
    sample_count = 12 * SAMPLE_RATE
    for speaker_index, speaker_directory in enumerate(speaker_directories[:12]):
        speech = np.concatenate([*map(read_audio, sorted(speaker_directory.rglob("*.opus"))[:8])])
        for file_index in (0, 1):
            samples = speech[file_index * sample_count :][:sample_count]
            recordings[f"recordings/{speaker_index}/{file_index}"] = samples
    for name, samples in recordings.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(directory / f"{name}.wav", samples, SAMPLE_RATE)
    conversation.tofile(directory / "speech.raw")
    (directory / "trials.txt").write_text("1 0/0.wav 0/1.wav\n0 0/0.wav 1/1.wav\n")
    return directory


@pytest.mark.parametrize("page", sorted(filter(find_runnable_blocks, PAGES)))
@pytest.mark.slow
def test_page_examples_run(page, example_directory, tmp_path, monkeypatch):
    for tool in ("cc", "cmake"):
        # CMake needs a C compiler too.
        if re.search(rf"\n({tool}|cmake) ", PAGES[page]) and not shutil.which(tool):
            pytest.skip(f"needs {tool}")
    monkeypatch.chdir(shutil.copytree(example_directory, tmp_path / "examples"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace = {}
    for language, code in find_runnable_blocks(page):
        if language == "python":
            exec(code, namespace)
        elif language == "c":
            command = ["cc", "-Wall", "-Werror", "-fsyntax-only", "-Iwhovox/include", "-xc", "-"]
            subprocess.run(command, input=FIRMWARE_PROTOTYPES + code, text=True, check=True)
        else:
            subprocess.run(["bash", "-e", "-o", "pipefail", "-c", code], check=True)


def test_documented_commands_parse():
    """This also covers the blocks that are not run."""
    code = "".join(re.findall(r"```\w+\n(.*?)```", "".join(PAGES.values()), re.DOTALL))
    lines = re.findall(r"^(?:ExecStart=\S*/)?whovox ([^<>|[\n]*)$", code, re.MULTILINE)
    assert len(lines) > 30
    for line in lines:
        command, arguments = typer.main.get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context(line, arguments)


@pytest.mark.parametrize("page", sorted(PAGES))
def test_page_links_resolve_to_a_file_and_a_heading(page):
    page_path = ROOT / page
    for target, anchor in re.findall(r"]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        text = (page_path.parent / (target or page_path.name)).read_text(encoding="utf-8")
        headings = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
        assert anchor in ("", *anchors), f"{target}#{anchor}"
