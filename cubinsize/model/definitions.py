"""Declarations of kernels and class templates, as scanned from a project's source."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from cubinsize.text import Name, Sentence

ANY_SCOPE = "*"  # matches a namespace whose name depends on the build, or none
PACK = "..."

# Definitions are stored in snapshots, which may be untrusted.
MAX_TEXT_LENGTH = 1000
MAX_LIST_LENGTH = 256
MAX_DEFINITIONS = 100_000
_Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]
_Identifier = Annotated[str, Meta(pattern=r"\A\w+\Z", max_length=MAX_TEXT_LENGTH)]
_Texts = Annotated[tuple[_Text, ...], Meta(max_length=MAX_LIST_LENGTH)]

# "number" has a built-in integer type; "value" has any other type, such as an enum or an alias.
ParameterKind = Literal["type", "flag", "number", "value"]


class SourceLocation(Struct, frozen=True):
    file: _Text  # with forward slashes, and never absolute
    line: Annotated[int, Meta(ge=1, lt=1 << 31)]


def format_location_suffix(location: SourceLocation | None) -> Sentence:
    """Return the text that follows a name, as in `scale (kernels.cu:8)`."""
    return (
        Sentence(t" ({Name(location.file.rpartition('/')[2])}:{location.line})")
        if location
        else Sentence()
    )


class TemplateParameter(Struct, frozen=True):
    name: _Identifier | None
    kind: ParameterKind
    is_pack: bool = False
    # A "value" whose argument may be a plain name: a concept's type, or a referenced object.
    accepts_name: bool = False


class Definition(Struct, frozen=True):
    name: _Identifier
    namespace: _Texts
    location: SourceLocation = field(name="place")  # of its name
    # The template parameters, or None if it is not a template.
    parameters: Annotated[tuple[TemplateParameter, ...], Meta(max_length=MAX_LIST_LENGTH)] | None
    signature: _Texts | None  # a kernel's parameters, as written; None for a class
    specialized_for: _Texts | None = None  # the arguments after `template <>`
    has_body: bool = True
