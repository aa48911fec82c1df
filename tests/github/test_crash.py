"""An internal error in a step is one annotation, and is not reported as a violation."""

from cubinsize.github.__main__ import main


def test_internal_error_is_one_annotation(monkeypatch, capsys):
    def raise_error():
        raise ValueError("first\n::warning::second")

    monkeypatch.setattr("cubinsize.github.__main__.run_prepare_step", raise_error)
    assert main(["prepare"]) == 2
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith("::error")
    assert "ValueError: first" in line
