"""Results as Markdown and SVG, and their places in docs/reference/performance.md."""
import math
import statistics
from collections.abc import Iterable, Sequence
from html import escape

from systems import require


class Median(float):
    """The median of some rounds, which keeps them so that their spread can be shown."""

    rounds: list[float]


def median_ratio(ours: Iterable[float], theirs: Iterable[float]) -> float:
    """Both are in the order of their rounds."""
    rounds = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    median = Median(statistics.median(rounds))
    median.rounds = rounds
    return median


def figure(number: float) -> str:
    """To three significant digits."""
    decimals = 2 - math.floor(math.log10(number)) if number > 0 else 0
    return f"{round(number, decimals):,.{max(decimals, 0)}f}"


def against(ratio: float, least: float | None = None, most: float | None = None) -> str:
    """A ratio with its lowest and highest round, and its goal, if it has them."""
    text = f"{ratio:.2f}"
    if isinstance(ratio, Median) and len(ratio.rounds) > 1:
        text += f" [{min(ratio.rounds):.2f}–{max(ratio.rounds):.2f}]"
    if least is not None:
        return f"{text} (≥ {least:g}{'' if ratio >= least else ', **missed**'})"
    if most is not None:
        return f"{text} (≤ {most:g}{'' if ratio <= most else ', **missed**'})"
    return text


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(heading) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [heading, rule, *rows])


def with_section(page: str, name: str, text: str) -> str:
    """Replaces what stands between a part's two marks."""
    start, end = f"<!-- {name} -->\n", f"<!-- /{name} -->"
    require(page.count(start) == page.count(end) == 1, f"the page needs the marks {start.strip()} and {end} once")
    return page.partition(start)[0] + start + text + end + page.partition(end)[2]


def chart(systems: Sequence[str], rows: Sequence[tuple[str, Sequence[float]]]) -> str:
    """A group of bars for each row of rates. Each group has its own scale."""
    colours = ["#1f6feb", "#c9510c", "#8c959f", "#57606a"]
    width, left, longest, bar, gap, top = 760, 230, 440, 14, 14, 48
    height = top + len(rows) * (len(systems) * bar + gap)
    shapes = [f'<rect width="{width}" height="{height}" fill="#fff"/>',
              '<text x="12" y="26" font-weight="bold">Requests a second</text>']
    for index, name in enumerate(systems):
        x = left + 110 * index
        shapes += [f'<rect x="{x}" y="16" width="12" height="12" fill="{colours[index]}"/>',
                   f'<text x="{x + 17}" y="26">{escape(name)}</text>']
    for row, (label, rates) in enumerate(rows):
        y = top + row * (len(systems) * bar + gap)
        shapes.append(f'<text x="12" y="{y + len(systems) * bar // 2 + 3}">{escape(label)}</text>')
        for index, rate in enumerate(rates):
            length, bar_y = round(longest * rate / max(rates)), y + index * bar
            shapes += [f'<rect x="{left}" y="{bar_y}" width="{length}" height="{bar - 2}" fill="{colours[index]}"/>',
                       f'<text x="{left + length + 5}" y="{bar_y + 10}" font-size="11">{figure(rate)}</text>']
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" '
            'font-size="12" fill="#1f2328">\n' + "\n".join(shapes) + "\n</svg>\n")
