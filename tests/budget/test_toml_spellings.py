"""An update makes the same change to every equivalent TOML spelling, or makes none."""

import re
import tempfile
import tomllib
from copy import deepcopy
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cubinsize
from cubinsize.budget.editor import BudgetEditor
from cubinsize.budget.parser import parse_budget
from tests.builder import make_kernel, make_snapshot

BUILD = make_snapshot(
    make_kernel("grown()", 100, registers=40),
    make_kernel("added()", 30, registers=20),
    make_kernel("heavy()", 10, registers=90),
    make_kernel("heavy()", 10, arch="sm_90", registers=90),
)
REASON = 'a "#[{\x1b}]", = \nb'
BEFORE = {
    "format": 2,
    "archs": ["sm_80"],
    "total": [{"kernels": 1, "growth": {"kernels": 5}, "reason": REASON}],
    "gpu": [{"name": ["sm_80", "sm_90"], "missing": 0}],
    "kernel": [{"registers": 50}],
    "generated": {
        "*": {"instructions": 50},
        "grown": {"registers": 32, "reason": REASON},
        "heavy": {"instructions": 40},
        "removed()": {"instructions": 7},
    },
}
# With --update --tighten and no headroom, each limit becomes the value that BUILD was given.
AFTER = deepcopy(BEFORE) | {
    "archs": ["sm_80", "sm_90"],
    "gpu": [{"name": ["sm_80", "sm_90"], "missing": 2}, {"name": ["sm_80"], "missing": 0}],
    "kernel": [{"registers": 40}],
    "exceptions": [{"heavy": {"registers": 90}}],
}
AFTER["total"][0]["kernels"] = 3
AFTER["generated"] = {
    "*": {"instructions": 50},
    "added": {"instructions": 30},
    "grown": {"registers": 40, "reason": REASON, "instructions": 100},
    "heavy": {"instructions": 10},
}


class RandomTomlWriter:
    """Writes a document with a random choice among TOML 1.1's equivalent spellings."""

    def __init__(self, random):
        self.choose = random.choice
        self.comment_count = 0

    def generate_line_end(self):
        self.comment_count += 1
        return self.choose(["\n", "\n\n", f"  # comment {self.comment_count}: , }} ] \" '\n"])

    def generate_whitespace(self):
        return self.choose(["", " ", " ", self.generate_line_end() + "  "])

    def format_string(self, text, *, is_key=False):
        escaped = text.replace('"', '\\"').replace("\x1b", "\\e")
        options = ['"' + escaped.replace("\n", "\\n") + '"']
        options.append('"' + "".join(f"\\x{ord(character):02x}" for character in text) + '"')
        if text.isprintable():
            options.append(f"'{text}'")
        if not is_key:
            options += [f'"""\n{escaped}"""', f'"""\\\n   {escaped}\\\n"""']
        elif text.isidentifier():
            options.append(text)
        return self.choose(options)

    def format_pairs(self, table, prefix=""):
        for name, value in table.items():
            key = prefix + self.format_string(name, is_key=True)
            if name == "growth" and self.choose([True, False]):
                yield from self.format_pairs(value, key + self.choose([".", " . "]))
            else:
                yield key + self.choose(["=", " = ", "\t=  "]) + self.format_value(value)

    def format_value(self, value):
        if isinstance(value, str):
            return self.format_string(value)
        if isinstance(value, int):
            return self.choose([str(value), f"+{value}", hex(value)])
        is_table = isinstance(value, dict)
        items = self.format_pairs(value) if is_table else map(self.format_value, value)
        body = ",".join(
            self.generate_whitespace() + item + self.generate_whitespace() for item in items
        )
        body += self.choose(["", "," + self.generate_whitespace()])
        return f"{{{body}}}" if is_table else f"[{body}]"

    def format_document(self, document):
        inline = {
            key: value
            for key, value in document.items()
            if key in ("format", "archs") or (key != "generated" and self.choose([True, False]))
        }
        lines = [*self.format_pairs(inline)]
        for key, value in document.items():
            if key in inline:
                continue
            table = dict(value if key == "generated" else value[0])
            name = self.format_string(key, is_key=True)
            is_single = key == "generated" or (key == "gpu" and self.choose([True, False]))
            sub_table = table.pop("growth", None) if self.choose([True, False]) else None
            lines += [f"[{name}]" if is_single else f"[[ {name} ]]", *self.format_pairs(table)]
            if sub_table:
                lines += [f"[{name}.growth]", *self.format_pairs(sub_table)]
        text = "".join(line + self.generate_line_end() for line in lines)
        text = self.choose([text, text.rstrip()]).replace("\n", self.choose(["\n", "\r\n"]))
        return self.choose(["", "\ufeff"]) + text


def find_comments(text):
    return re.findall(r"# comment \d+[^\r\n]*", text)


def update_text(path, text):
    path.write_bytes(text.encode())
    cubinsize.update_budget(BUILD, path, tighten=True, headroom="0%")
    return path.read_bytes().decode()


@given(st.randoms(use_true_random=True))
def test_equivalent_spellings_get_the_same_update(random):
    before = RandomTomlWriter(random).format_document(BEFORE)
    with tempfile.TemporaryDirectory() as directory:
        after = update_text(Path(directory, "cubinsize.toml"), before)
    assert tomllib.loads(after.removeprefix("\ufeff")) == AFTER
    assert after.startswith("\ufeff") == before.startswith("\ufeff")
    assert after.count("\r\n") == (after.count("\n") if "\r\n" in before else 0)
    # "removed()" is the last entry, and its own comments are deleted with it.
    removed_line = next(
        rule.line for rule in parse_budget(before).rules if rule.name == ("removed()",)
    )
    assert find_comments(after) == find_comments("\n".join(before.split("\n")[: removed_line - 1]))


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        (
            '[generated]\n"*" = { registers = 90, instructions = 50 }\n'
            '"grown" = {\n  registers = 40  # occupancy\n}\n',
            '"grown" = {\n  registers = 40,  # occupancy\n  instructions = 100,\n}\n',
        ),
        (
            'archs = [\n  "sm_80",  # A100\n]\n',
            'archs = [\n  "sm_80",  # A100\n  "sm_90",\n]\n',
        ),
        (
            'toolkit = [\n  "12.9",  # pinned\n]\n',
            'toolkit = [\n  # pinned\n  "13.0",\n]\n',
        ),
        (
            '[exceptions]\n"grown" = { spills = 0 }\n[[kernel]]\nregisters = 40\n',
            '[[exceptions]]\n"grown" = { spills = 0 }\n[[kernel]]\nregisters = 40\n\n'
            '[[exceptions]]\n\n"heavy" = { registers = 90 }\n',
        ),
    ],
)
def test_update_preserves_layout(tmp_path, before, expected):
    assert expected in update_text(tmp_path / "cubinsize.toml", before)


@pytest.mark.parametrize(
    "text",
    [
        'gpu.name = ["sm_80", "sm_90"]\ngpu.missing = 0\n',
        'gpu = { name = ["sm_80", "sm_90"], missing = 0 }\n',
        "exceptions = []\n[[kernel]]\nregisters = 50\n",
    ],
)
def test_update_rejects_a_layout_that_cannot_take_a_new_table(cli, tmp_path, text):
    budget, snapshot = tmp_path / "cubinsize.toml", tmp_path / "build.snap"
    budget.write_text(text)
    cubinsize.save_snapshot(BUILD, snapshot)
    result = cli("check", snapshot, "--budget", budget, "--update")
    assert (result.exit_code, result.stderr.count("\n"), budget.read_text()) == (2, 1, text)
    assert "so it is unchanged" in result.stderr


def test_edit_that_parses_to_another_document_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(BudgetEditor, "_add_items", lambda *_: None)
    path, text = tmp_path / "cubinsize.toml", 'archs = [\n  "sm_80",  # A100\n]\n'
    with pytest.raises(cubinsize.OutputError, match="so it is unchanged"):
        update_text(path, text)
    assert path.read_text() == text
