"""The `explain` command's output."""

from collections.abc import Iterator
from copy import replace

from cubinsize.commands.explain.command import Explanation
from cubinsize.names.command_line import format_command, map_short_arguments
from cubinsize.output.document import Block, Document, Paragraph
from cubinsize.output.views import explain_kernel, explain_template
from cubinsize.text import CodeSpan, Name, format_count, format_list, format_size


def build_document(explanation: Explanation) -> Document:
    return list(_iter_blocks(explanation))


def build_json(explanation: Explanation) -> dict[str, object]:
    if largest := explanation.largest:
        shorten = map_short_arguments(largest.arguments).__getitem__
        largest = replace(largest, arguments=[*map(shorten, largest.arguments)])
    data = vars(explanation) | {"largest": largest}
    del data["has_source_roots"]
    return data


def _iter_blocks(explanation: Explanation) -> Iterator[Block]:
    if len(explanation.kernels) == 1:
        yield from explain_kernel.build_detail_blocks(explanation.kernels[0])
    elif explanation.kernels:
        yield from explain_kernel.build_summary_blocks(explanation.kernels)
    if hidden_count := explanation.more_kernels:
        yield Paragraph(
            t"Not shown: {format_count(hidden_count, 'more kernel')} in other source files."
        )
    for template in explanation.templates:
        yield from explain_template.build_blocks(
            template, has_source_roots=explanation.has_source_roots
        )
    if others := explanation.other_templates:
        yield Paragraph(t"The pattern also matches {format_list([*map(Name, others)])}.")
    if largest := explanation.largest:
        command = format_command(["explain", *largest.arguments])
        size = format_size(largest.bytes)
        yield Paragraph(t"Largest: {Name(largest.kernel)}, {size} uncompressed. To explain it:")
        yield Paragraph(CodeSpan(command))
