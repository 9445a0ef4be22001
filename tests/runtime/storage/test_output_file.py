"""The guarded, atomic write, and a check that no source file writes in any other way."""

import ast
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest

from whovox import Model
from whovox.errors import ModelError
from whovox.storage import output_kinds
from whovox.storage.output_file import OutputFile, check_outputs, write_output
from whovox.storage.output_kinds import SCORES, write_plot

REPOSITORY_ROOT = Path(__file__).parents[3]
SCORE_LINES = b"a b 1.50\na c -inf\n"
# For each output kind, the names of the `file_contents` that it may replace.
REPLACEABLE_CONTENTS = {
    "MODEL": {"model", "base"},
    "BASE": {"base"},
    "BLOB": {"blob"},
    "SCORES": {"scores", "compared scores"},
    "MIXTURE": {"mixture"},
    "REPORT": set(),
    "PLOT": set(),
    "ARRAY_CACHE": {"array"},
}


@pytest.fixture(scope="module")
def file_contents(demo_directory):
    model = Model("compact")
    base_bytes = model.enrolled_set.to_bytes()
    model.enroll("Linda", demo_directory / "Linda.opus")
    np.save(array := BytesIO(), np.zeros(3))
    return {
        "base": base_bytes,
        "truncated base": base_bytes[:-4],
        "model": model.enrolled_set.to_bytes(),
        "blob": model.enrolled_set.to_bytes(as_blob=True),
        "recording": (demo_directory / "Linda.opus").read_bytes(),
        "array": array.getvalue(),
        "scores": SCORE_LINES,
        "compared scores": b"# enrolment test robust compact\na b 1.50 nan\n",
        "annotated scores": SCORE_LINES + b"best run so far\n",
        "VoxCeleb trials": b"1 a.wav b.wav\n",
        "Kaldi trials": b"a b target\n",
        "Kaldi segments": b"utterance recording 0.00 1.50\n",
        "corpus CSV": b"path,speaker\na.wav,Ada\n",
        "mixture": b'{"file": "s.wvs", "method": "omprc", "unexplained": 0.1, '
        b'"weights": [1], "means": [[0]], "variances": [[1]]}\n',
        "other JSON": b'{"weights": [1]}',
        "web page": b"<!doctype html>\n<h1>Notes on whovox</h1>",
        "newline": b"\n",
    }


@pytest.mark.parametrize("kind_name", REPLACEABLE_CONTENTS)
@pytest.mark.parametrize("use_symlink", [False, True])
def test_write_output_replaces_only_same_kind_or_empty(
    file_contents, tmp_path, kind_name, use_symlink
):
    path = target = tmp_path / "target"
    if use_symlink:
        (path := tmp_path / "link").symlink_to(target)
    output, replaced = OutputFile(path, getattr(output_kinds, kind_name)), set()
    for name, content in (file_contents | {"empty": b""}).items():
        target.write_bytes(content)
        try:
            write_output(output, b"new")
            replaced.add(name)
        except ModelError:
            with pytest.raises(ModelError, match="exists and is not"):
                check_outputs(output)
        assert target.read_bytes() == (b"new" if name in replaced else content)
    assert replaced == REPLACEABLE_CONTENTS[kind_name] | {"empty"}
    assert set(tmp_path.iterdir()) == {path, target}


def test_write_output_with_force_replaces_any_content(tmp_path):
    (path := tmp_path / "notes").write_text("notes")
    write_output(OutputFile(path, SCORES, force=True), SCORE_LINES)
    assert path.read_bytes() == SCORE_LINES


def test_write_output_keeps_earlier_file_when_interrupted(tmp_path):
    def write_and_interrupt(file):
        file.write(b"partial")
        raise KeyboardInterrupt

    (path := tmp_path / "scores").write_bytes(SCORE_LINES)
    with pytest.raises(KeyboardInterrupt):
        write_output(OutputFile(path, SCORES), write_and_interrupt)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], SCORE_LINES)


def test_write_output_survives_concurrent_writers(tmp_path):
    output = OutputFile(tmp_path / "scores", SCORES)
    contents = [f"a b {index}.00\n".encode() * 1000 for index in range(16)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda content: write_output(output, content), contents))
    assert output.path.read_bytes() in contents


@pytest.mark.parametrize("create_link", [Path.symlink_to, Path.hardlink_to])
def test_check_outputs_rejects_two_names_of_one_file(tmp_path, create_link):
    (path := tmp_path / "first").touch()
    create_link(link := tmp_path / "second", path)
    with pytest.raises(ModelError, match="are the same file"):
        check_outputs(OutputFile(path, SCORES), None, OutputFile(link, output_kinds.REPORT))
    with pytest.raises(ModelError, match="is the input"):
        check_outputs(OutputFile(link, SCORES), inputs=[path])


def test_write_output_writes_to_fifo_unless_private(tmp_path):
    os.mkfifo(path := tmp_path / "fifo")
    with pytest.raises(ModelError, match="not a regular file"):
        check_outputs(OutputFile(path, output_kinds.BASE, force=True))
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(path.read_bytes)
        write_output(OutputFile(path, SCORES), SCORE_LINES)
        assert received.result() == SCORE_LINES


def test_write_output_keeps_order_in_redirected_stdout(tmp_path):
    program = (
        "from pathlib import Path; from whovox.storage.output_file import *;"
        "from whovox.storage.output_kinds import SCORES; print('before');"
        "write_output(OutputFile(Path('/dev/stdout'), SCORES), b'scores\\n'); print('after')"
    )
    with (log := tmp_path / "log").open("wb") as stdout:
        subprocess.run([sys.executable, "-c", program], stdout=stdout, check=True)
    assert log.read_text() == "before\nscores\nafter\n"


@pytest.mark.parametrize("suffix", ["png", "svg", "PDF"])
def test_write_plot_replaces_only_whovox_plot(tmp_path, suffix):
    figure = pytest.importorskip("matplotlib.figure").Figure((1, 1))
    write_plot(path := tmp_path / f"plot.{suffix}", figure)
    first_plot = path.read_bytes()
    figure.add_subplot()
    write_plot(path, figure)
    assert path.read_bytes() != first_plot

    figure.savefig(path)
    user_plot = path.read_bytes()
    with pytest.raises(ModelError, match="not a whovox plot"):
        write_plot(path, figure)
    assert path.read_bytes() == user_plot


# The calls that write without `write_output`, by file, and why each is safe.
EXEMPT_WRITES = {
    # The implementation of `write_output`.
    "runtime/whovox/storage/atomic_file.py": ["open", "temporary_path.replace"],
    "runtime/whovox/storage/output_file.py": ["atomic_file.replace_file", "open"],
    "trainer/whovox_trainer/cache.py": ["np.save"],  # To the file that `write_output` opens.
    # To memory.
    "runtime/whovox/storage/output_kinds.py": ["figure.savefig"],
    "trainer/whovox_trainer/encoder/training_loop.py": ["torch.save"],
    "trainer/whovox_trainer/evaluation/report/figures.py": ["figure.savefig"],
    # To temporary files.
    "runtime/whovox/audio/spooling.py": ["open"],
    "firmware_sim/whovox_firmware_sim/emulator/image.py": ["(directory / name).write_text"],
    "trainer/whovox_trainer/augmentation/processors.py": ["av.open"],
    "trainer/whovox_trainer/encoder/dataset.py": [
        "np.concatenate(noises).tofile",
        "session['codes'].tofile",
    ],
    # To the null device.
    "cli/whovox_cli/commands/speakers.py": ["model.rename"],  # of a speaker, not of a file
    "cli/whovox_cli/ui/output.py": ["Path(os.devnull).open", "os.open"],
}
# Methods that have the name of a writing method, on objects that are not files.
NON_FILE_CALLS = {"formatter.write_text", "sketch.truncate", "self.frequencies.truncate"}
WRITING_METHODS = {
    *("write_text", "write_bytes", "savefig", "tofile", "to_csv", "rename", "touch"),
    *("savez", "savez_compressed", "savetxt", "truncate", "copy_into", "move"),
    *("move_into", "copyfile", "copy2", "copytree", "mkstemp", "NamedTemporaryFile"),
}
WRITING_FUNCTIONS = {
    *("np.save", "torch.save", "soundfile.write", "shutil.copy", "os.replace"),
    *("replace_file", "atomic_file.replace_file"),
}


def is_write_call(call):
    function = ast.unparse(call.func)
    method = function.rpartition(".")[2]
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    if function in NON_FILE_CALLS:
        return False
    if function == "os.open":
        return any(flag in ast.unparse(call) for flag in ("O_WRONLY", "O_RDWR"))
    if method in ("open", "fdopen", "FileIO", "SoundFile", "ZipFile", "memmap", "open_memmap"):
        literals = [node.value for node in arguments if isinstance(node, ast.Constant)]
        modes = [set(text) for text in literals if isinstance(text, str)]
        return any(mode <= set("rwxabt+") and mode & set("wxa+") for mode in modes)
    # Path.replace takes one argument, and str.replace two.
    is_rename = "." in function and method == "replace" and len(call.args) == len(arguments) == 1
    return is_rename or method in WRITING_METHODS or function in WRITING_FUNCTIONS


def find_write_calls(source):
    calls = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    return sorted(ast.unparse(call.func) for call in calls if is_write_call(call))


@pytest.mark.parametrize(
    "source",
    ["p.open('w')", "open(p, mode='ab')", "p.write_text(t)", "f.savefig(p)", "a.replace(p)"],
)
def test_find_write_calls_detects_direct_write(source):
    assert len(find_write_calls(f"{source}; p.open('rb'); text.replace('a', 'b')")) == 1


def test_source_writes_files_only_through_write_output():
    packages = ("runtime", "trainer", "export", "firmware_sim", "cli")
    write_calls = {
        path.relative_to(REPOSITORY_ROOT).as_posix(): calls
        for package in packages
        for path in (REPOSITORY_ROOT / package).rglob("*.py")
        if (calls := find_write_calls(path.read_text(encoding="utf-8")))
    }
    assert write_calls == {path: sorted(calls) for path, calls in EXEMPT_WRITES.items()}
