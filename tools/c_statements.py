"""Fails where C or C++ code joins statements with commas. clang-format has no such check.

It reports the comma operator, and a declaration of several variables that initializes any of them.
Commas within parentheses, as in the head of a `for` loop, are allowed.

Usage: python tools/c_statements.py FILE...
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

Token = re.Match[str]

# Comments and preprocessor lines are skipped. The continued lines of a macro's body are not.
TOKEN = re.compile(
    r"""(?P<skipped>/\*.*?\*/|//[^\n]*|^[ ]*\#[^\n]*|\\$)
    |(?P<blank_line>\n(?=\n))
    |"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+(?:::\w+)*|[=!<>]=|\S""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
CONTROL = re.compile(r"if|else|for|while|do|_Pragma|UNROLL\w*|ROLLED|\w*EACH_\w+")


def opens_block(statement: list[Token]) -> bool:
    """Whether a brace after these tokens starts statements, and not a list of values."""
    words = [token[0] for token in statement]
    if "enum" in words or "return" in words or "=" in words:
        return False
    return words != ["(", ")"]  # a compound literal on its own, as in a macro


def statements(text: str) -> Iterator[list[Token]]:
    """The tokens of each statement up to its semicolon, without those inside any brackets."""
    statement: list[Token] = []
    depth = 0
    for token in TOKEN.finditer(text):
        word = token[0]
        if token["skipped"]:
            continue
        if token["blank_line"]:
            if depth == 0:
                statement = []  # a macro's body may end without a semicolon
            continue
        if depth == 0 and (word in ";}" or (word == "{" and opens_block(statement))):
            if word == ";":
                yield [*statement, token]
            statement = []
            continue
        depth -= word in ")]}"
        if depth == 0:
            statement.append(token)
        depth += word in "([{"


def without_control(statement: list[Token]) -> list[Token]:
    """Drops the labels and the heads of `if` and of loops that come before a statement."""
    words = [token[0] for token in statement]
    start = 0
    while True:
        if words[start] in ("case", "default") and ":" in words[start:]:
            start = words.index(":", start) + 1
        elif CONTROL.fullmatch(words[start]):
            start += 3 if words[start + 1] == "(" else 1
        else:
            return statement[start:]


def is_declaration(statement: list[Token]) -> bool:
    first, second = statement[0][0], statement[1][0]
    return first[0].isalpha() and first != "return" and (second.isidentifier() or second == "*")


def joined_statements(text: str) -> Iterator[list[Token]]:
    for statement in statements(text):
        body = without_control(statement)
        words = [token[0] for token in body]
        if "," in words and ("=" in words or not is_declaration(body)):
            yield statement


def main() -> None:
    found = False
    for name in sys.argv[1:]:
        text = Path(name).read_text()
        for statement in joined_statements(text):
            line = text.count("\n", 0, statement[0].start()) + 1
            print(f"{name}:{line}: write one statement a line, not several joined by commas")
            found = True
    sys.exit(found)


if __name__ == "__main__":
    main()
