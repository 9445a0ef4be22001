"""The layout of generated C: indentation, line wrapping, and the Python source's comments."""

import ast
import inspect
import io
import re
import tokenize
from functools import cache
from types import ModuleType

LINE_WIDTH = 100
INDENT = "    "


class ParsedModule:
    """A module's syntax tree, and its comments by line number, which the tree omits."""

    def __init__(self, text: str) -> None:
        self.tree = ast.parse(text)
        self._block_comments: dict[int, str] = {}
        self._inline_comments: dict[int, str] = {}
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT:
                is_block = token.line.lstrip().startswith("#")
                comments = self._block_comments if is_block else self._inline_comments
                comments[token.start[0]] = token.string.lstrip("# ")

    def attach_comments(self, node: ast.stmt, lines: list[str]) -> list[str]:
        """Return `lines`, the C for `node`, with the comments above it and on its first line."""
        first_line = node.lineno
        while first_line - 1 in self._block_comments:
            first_line -= 1
        block = "\n".join(self._block_comments[line] for line in range(first_line, node.lineno))
        if inline_comment := self._inline_comments.get(node.lineno):
            lines = [f"{lines[0]} {format_comment(inline_comment)[0]}", *lines[1:]]
        return format_comment(block) + lines


@cache
def parse_module(module: ModuleType) -> ParsedModule:
    """Return the parsed source of `module`."""
    return ParsedModule(inspect.getsource(module))


def format_comment(text: str | None) -> list[str]:
    """Return the lines of a C comment, with delimiters and trigraphs in `text` escaped."""
    if not text:
        return []
    lines = text.replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?").splitlines()
    if len(lines) == 1:
        return [f"/* {lines[0]} */"]
    return [f"/* {lines[0]}", *(f" * {line}".rstrip() for line in lines[1:]), " */"]


def indent_lines(lines: list[str]) -> list[str]:
    """Indent `lines` by one level, except empty lines and preprocessor directives."""
    return [INDENT + line if line and line[0] != "#" else line for line in lines]


def wrap_line(line: str) -> list[str]:
    """Break a long `line` after commas and logical operators, unless it has a comment or string."""
    if len(line) <= LINE_WIDTH or re.search(r"/\*|\"", line) or line.lstrip().startswith("*"):
        return [line]
    continuation_indent = " " * (len(line) - len(line.lstrip())) + 2 * INDENT
    lines = [""]
    for fragment in re.split(r"(?<=,)|(?<=&&)|(?<=\|\|)", line):
        if lines[-1] and len(lines[-1]) + len(fragment) > LINE_WIDTH:
            lines.append(continuation_indent + fragment.lstrip())
        else:
            lines[-1] += fragment
    return lines
