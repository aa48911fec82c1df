"""A history as stacked columns, in SVG. Each column is a button that selects its step."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from itertools import accumulate

from cubinsize.commands.history.command import History
from cubinsize.commands.history.steps import sort_by_magnitude
from cubinsize.model.architecture import parse_architecture
from cubinsize.output.html import markup
from cubinsize.output.shorten import shorten_names
from cubinsize.output.views.history import format_build_name
from cubinsize.text import Name, Sentence, escape_unprintable, format_size

_WIDTH, _HEIGHT = 1000, 420
_LEFT, _RIGHT, _TOP, _BOTTOM = 72, 990, 24, 376  # of the columns' area
_HUES = 8  # in the style sheet
_MAX_LABELS, _LABEL_WIDTH = 11, 13
_MAX_LIMIT_RATIO = 4  # to the largest build; a higher limit would flatten the columns

Layer = tuple[str, str, list[int]]  # its name, its class, and its amount in each build


def render_chart(history: History) -> str:
    values = [getattr(point, history.metric) for point in history.points]
    size_limits = [status.cap for status in history.caps if not status.cap.subject]
    limits = sorted({cap.limit for cap in size_limits if cap.metric == history.metric})
    visible_limits = [limit for limit in limits if limit <= _MAX_LIMIT_RATIO * max(values)]
    frame = _ChartFrame(len(values), max(1, *values, *visible_limits))
    stacks = {by: _build_layers(history, by, values) for by in ("archs", "templates")}
    parts = [
        *frame.render_grid(),
        *(
            f'<g data-by="{by}">{"".join(frame.render_stack(layers))}</g>'
            for by, layers in stacks.items()
        ),
        *_render_labels(history, frame),
        *(frame.render_limit(limit) for limit in visible_limits),
        *(frame.render_distant_limit(limit) for limit in limits[:1] if not visible_limits),
        *_render_buttons(history, frame, values),
    ]
    legends = (
        f'<p class="legend" data-by="{by}">{_render_legend(layers)}</p>'
        for by, layers in stacks.items()
    )
    return (
        f'<div class="chart"><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="group" '
        f'aria-label="The size of each build">{"".join(parts)}</svg></div>{"".join(legends)}'
    )


def _build_layers(history: History, by: str, values: list[int]) -> list[Layer]:
    """Return the layers from the bottom up. They sum to each build's size."""
    parts: list[dict[str, int]] = [getattr(layer, by) if layer else {} for layer in history.layers]
    sums = Counter[str]()
    for sizes in parts:
        sums.update(sizes)
    visible = [name for name, _ in sums.most_common(_HUES)]
    if by == "archs":
        visible.sort(key=parse_architecture)
    layers: list[Layer] = [
        (Name(name), f"hue-{layer_index}", [sizes.get(name, 0) for sizes in parts])
        for layer_index, name in enumerate(visible)
    ]
    others = [sum(sizes.values()) - sum(sizes.get(name, 0) for name in visible) for sizes in parts]
    remainders = [value - sum(sizes.values()) for value, sizes in zip(values, parts, strict=True)]
    known = [
        amount if layer else 0 for amount, layer in zip(remainders, history.layers, strict=True)
    ]
    unknown = [
        0 if layer else amount for amount, layer in zip(remainders, history.layers, strict=True)
    ]
    layers += [
        ("other architectures" if by == "archs" else "other templates", "others", others),
        ("host code and all else" if by == "archs" else "not in any kernel", "rest", known),
        ("parts unknown", "unknown", unknown),
    ]
    return [layer for layer in layers if any(layer[2])]


def _render_legend(layers: Sequence[Layer]) -> str:
    return "".join(
        f'<span><i class="{style}"></i>{markup.render_sentence(Sentence(name))}</span>'
        for name, style, _ in layers
    )


class _ChartFrame:
    def __init__(self, columns: int, highest: int) -> None:
        self.pitch, self._highest = (_RIGHT - _LEFT) / columns, highest
        self._gap = self.pitch / 8 if self.pitch > 12 else 0

    def format_x(self, column: float) -> str:
        return f"{_LEFT + column * self.pitch:.2f}"

    def compute_y(self, amount: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * amount / self._highest, 1)

    def render_grid(self) -> Iterator[str]:
        power = 10 ** max(math.floor(math.log10(self._highest / 5)), 0)
        tick = next(power * n for n in (1, 2, 5, 10) if power * n * 6 > self._highest)
        for amount in range(0, self._highest + 1, tick):
            yield self._render_line("grid", amount)
            yield _render_label(_LEFT - 8, self.compute_y(amount) + 4, format_size(amount), "end")

    def render_stack(self, layers: Sequence[Layer]) -> Iterator[str]:
        """Yield one SVG path per layer, regardless of the number of builds."""
        columns = zip(*(amounts for *_, amounts in layers), strict=True)
        edges = [
            [self.compute_y(top) for top in accumulate(column, initial=0)] for column in columns
        ]
        inset, width = self._gap / self.pitch, f"{self.pitch - 2 * self._gap:.2f}"
        for layer_index, (_, style, _) in enumerate(layers):
            boxes = (
                f"M{self.format_x(index + inset)} {column_edges[layer_index]}V"
                f"{column_edges[layer_index + 1]}h{width}V{column_edges[layer_index]}z"
                for index, column_edges in enumerate(edges)
                if column_edges[layer_index] != column_edges[layer_index + 1]
            )
            yield f'<path class="{style}" d="{"".join(boxes)}"/>'

    def render_limit(self, limit: int) -> str:
        label = _render_label(
            _LEFT + 4, self.compute_y(limit) - 6, f"hard limit: {format_size(limit)}", "cap"
        )
        return self._render_line("cap", limit) + label

    def render_distant_limit(self, limit: int) -> str:
        return _render_label(
            _LEFT + 4, _TOP - 8, f"hard limit: {format_size(limit)}, far above", "cap"
        )

    def _render_line(self, style: str, amount: int) -> str:
        return f'<path class="{style}" d="M{_LEFT} {self.compute_y(amount)}H{_RIGHT}"/>'


def _render_label(x: float | str, y: float, text: str, style: str) -> str:
    return f'<text class="{style}" x="{x}" y="{y}">{escape(escape_unprintable(text))}</text>'


def _render_labels(history: History, frame: _ChartFrame) -> Iterator[str]:
    """Yield the names of some builds, and each large step's change where it fits."""
    count = len(history.points)
    stride = math.ceil(count / _MAX_LABELS)
    labeled = range(stride // 2, count, stride)
    labels = shorten_names([history.points[index].label for index in labeled], _LABEL_WIDTH)
    for index, label in zip(labeled, labels, strict=True):
        yield _render_label(frame.format_x(index + 0.5), _BOTTOM + 18, label, "middle")
        yield _render_label(
            frame.format_x(index + 0.5),
            _BOTTOM + 34,
            str(history.points[index].date or ""),
            "middle",
        )
    occupied: list[int] = []
    for index in sort_by_magnitude([step.change for step in history.steps]):
        step = history.steps[index]
        if step.is_large and all(abs(index - other) >= stride for other in occupied):
            occupied.append(index)
            y = frame.compute_y(getattr(history.points[index + 1], history.metric)) - 6
            style = f"middle {markup.get_direction_class(step.change)}"
            yield _render_label(
                frame.format_x(index + 1.5), y, format_size(step.change, signed=True), style
            )


def _render_buttons(history: History, frame: _ChartFrame, values: list[int]) -> Iterator[str]:
    for index, (point, value) in enumerate(zip(history.points, values, strict=True)):
        title = escape(escape_unprintable(f"{format_build_name(point)}: {format_size(value)}"))
        yield (
            f'<rect data-build="{index}" role="button" tabindex="-1" '
            f'x="{frame.format_x(index)}" y="0" '
            f'width="{frame.pitch:.2f}" height="{_BOTTOM}"><title>{title}</title></rect>'
        )
