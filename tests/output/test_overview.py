"""The first screen of `report`."""

import random
import re

import cubinsize
from tests.builder import make_kernel, make_snapshot
from tests.conftest import TESTDATA, get_library
from tests.query.test_parts import UNUSUAL_MEMBERS
from tests.samples import make_zip


def render_report(source, **options):
    return cubinsize.render(cubinsize.report(source, **options), width=100)


def make_large_wheel():
    """Return a wheel with many architectures, templates and findings, and every component."""
    paths = [get_library(variant) for variant in ("debug", "lineinfo", "rdc", "ptx", "arch")]
    paths += [*TESTDATA.glob("reading/built/resources-1[23]*"), *TESTDATA.glob("findings/*.fatbin")]
    members = {f"app/{index}/{path.name}": path.read_bytes() for index, path in enumerate(paths)}
    return make_zip(UNUSUAL_MEMBERS | members)


def test_overview_of_large_wheel_fits_the_screen(tmp_path):
    path = tmp_path / "app-1.0-cp311-cp311-manylinux_2_28_x86_64.whl"
    path.write_bytes(make_large_wheel())
    out = render_report(path)
    assert len(out.splitlines()) <= 40
    assert max(map(len, out.splitlines())) <= 100
    assert re.search(r"\(\d+ smaller architectures\)", out)
    assert "PyPI's 100 MiB default limit" in " ".join(out.split())
    assert "smaller" not in render_report(path, top=0)


def test_templates_rank_by_stored_size_unless_sorted():
    snapshot = make_snapshot(
        make_kernel("roomy<1>()", 100, source="a.cu"),
        make_kernel(
            "fluffy<1>()", 1000, source="b.cu", image={"codec": "zstd", "stored_bytes": 200}
        ),
    )

    def get_first_template(**options):
        return re.search(r"^(roomy|fluffy) ", render_report(snapshot, **options), re.MULTILINE)[1]

    assert (get_first_template(), get_first_template(sort="bytes")) == ("roomy", "fluffy")
    assert cubinsize.report(snapshot, by="template").rows[0].template == "fluffy"


def test_templates_in_a_wheel_rank_by_package_bytes():
    # Fatbin compression shrinks the file, but not the wheel.
    plain, compressed = get_library().read_bytes(), get_library("compressed").read_bytes()
    sizes = [
        cubinsize.report(make_zip({"a.so": data})).templates[0] for data in (plain, compressed)
    ]
    assert sizes[0].stored_bytes > 4 * sizes[1].stored_bytes
    assert 0.5 < sizes[0].package_bytes / sizes[1].package_bytes < 2


def test_findings_rank_by_package_bytes():
    noise = random.Random(1).randbytes(100_000)
    members = {"a.so": get_library("lineinfo").read_bytes(), "a.bin": noise, "b.bin": noise}
    members |= {"c.so": (TESTDATA / "host" / "libtool.so").read_bytes()}
    out = render_report(make_zip(members))
    assert out.index("~100.0 kB, duplicate-files") < out.index("line-info")


def test_suggested_explain_arguments_select_largest_template(cli):
    arguments = re.search(r"explain --match \S+", cli("report", get_library()).stdout)[0].split()
    (template,) = cli(*arguments, get_library(), "--format", "json").json["templates"]
    assert template["template"] == "demo::attention_kernel"
