"""Write the README's two images from the real output of this checkout.

    python scripts/readme_images.py

It needs the `test` extra, Chromium on PATH, and an emoji font such as Noto Color Emoji.
"""

import html
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cmarkgfm
from cmarkgfm.cmark import Options
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parent.parent
BUILDS = ROOT / "testdata" / "attention"
COLUMNS = 88

# The classes are the SGR parameters of cubinsize/output/color.py.
TERMINAL_STYLE = f"""
main {{ width: {COLUMNS}ch; padding: 18px 22px; border-radius: 8px; white-space: pre;
  font: 14px/1.35 "DejaVu Sans Mono", monospace; color: #d1d7e0; background: #151b23 }}
.sgr1 {{ font-weight: bold }} .sgr2 {{ opacity: .6 }} .sgr31 {{ color: #ff7b72 }}
.sgr32 {{ color: #56d364 }} .sgr33 {{ color: #e3b341 }} .sgr36 {{ color: #56d4dd }}
"""
COMMENT_STYLE = """
main { width: 740px; padding: 4px 20px 16px; border: 1px solid #d1d9e0; border-radius: 8px;
  font: 14px/1.5 "Noto Sans", "Liberation Sans", sans-serif; color: #1f2328; background: white }
code { padding: .2em .4em; border-radius: 6px; font: 85% "DejaVu Sans Mono", monospace;
  background: #eff1f3 }
table { margin: 14px 0; border-collapse: collapse }
td, th { padding: 6px 13px; border: 1px solid #d1d9e0 }
"""


def run_cubinsize(arguments: str, directory: Path, expected_exit_code: int = 0) -> str:
    result = subprocess.run(
        [sys.executable, "-m", "cubinsize", *arguments.split()],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": str(ROOT), "COLUMNS": str(COLUMNS)},
        capture_output=True,
        encoding="utf-8",
    )
    if result.returncode != expected_exit_code:
        sys.exit(f"cubinsize {arguments} exited with {result.returncode}: {result.stderr}")
    return result.stdout


def convert_ansi_to_html(text: str) -> str:
    def render_span(match: re.Match[str]) -> str:
        classes = " ".join(f"sgr{parameter}" for parameter in match[1].split(";"))
        return f'<span class="{classes}">{match[2]}</span>'

    return re.sub(r"\x1b\[([\d;]+)m(.*?)\x1b\[0m", render_span, html.escape(text))


def capture_outputs(directory: Path) -> tuple[str, str]:
    """Return the HTML of the diff and of the comment, for a change that adds `HeadDim = 128`."""
    shutil.copytree(BUILDS / "base", directory / "main")
    shutil.copytree(BUILDS / "base", directory / "build")
    (directory / "src").mkdir()
    shutil.copy(BUILDS / "attention.cu", directory / "src")
    run_cubinsize("init build/libattention.so", directory)
    shutil.copy(BUILDS / "head-dim" / "libattention.so", directory / "build")

    command = "diff main build --source-root src"
    diff = run_cubinsize(f"{command} --color always", directory)
    comment = run_cubinsize(
        "check --baseline main/libattention.so --source-root src --format markdown",
        directory,
        expected_exit_code=1,
    )
    return (
        convert_ansi_to_html(f"$ cubinsize {command}\n{diff}"),
        # The option keeps the comment's <details> elements.
        cmarkgfm.github_flavored_markdown_to_html(comment, Options.CMARK_OPT_UNSAFE),
    )


def main() -> None:
    executable = shutil.which("chromium") or sys.exit("chromium is not on PATH")
    with tempfile.TemporaryDirectory() as directory:
        terminal, comment = capture_outputs(Path(directory))
    images = {"terminal": (TERMINAL_STYLE, terminal), "comment": (COMMENT_STYLE, comment)}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=executable).new_page(
            device_scale_factor=2
        )
        for name, (style, content) in images.items():
            path = ROOT / "docs" / "images" / f"{name}.png"
            page.set_content(f"<!doctype html><style>{style}</style><main>{content}</main>")
            page.locator("main").screenshot(path=path, omit_background=True)
            print(path.relative_to(ROOT))


if __name__ == "__main__":
    main()
