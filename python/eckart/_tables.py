"""Small tables as aligned text and as HTML. Whatever a cell holds stays text."""

import unicodedata
from html import escape
from typing import NamedTuple

_LONGEST_CELL = 40


class Grid(NamedTuple):
    """A table whose first column holds labels."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str


def as_text(title: str, grids: list[Grid]) -> str:
    """The tables one below the other, for a terminal."""
    lines = [title]
    for grid in grids:
        rows = [[_visible(cell) for cell in row] for row in (grid.header, *grid.rows)]
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
        lines += ["", grid.title]
        for row in rows:
            pads = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
            numbers = (pad + cell for pad, cell in zip(pads[1:], row[1:], strict=True))
            lines.append("  ".join([row[0] + pads[0], *numbers]))
        if grid.note:
            lines.append(grid.note)
    return "\n".join(lines)


def as_html(title: str, grids: list[Grid]) -> str:
    """The tables for a notebook. The classes keep MathJax from reading `$` as mathematics."""
    parts = [f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(title)}</b></p>']
    for grid in grids:
        parts.append(f"<p>{escape(grid.title)}</p><table><thead><tr>{_cells('th', grid.header)}")
        parts.append("</tr></thead><tbody>")
        parts += [f"<tr>{_cells('th', row[:1])}{_cells('td', row[1:])}</tr>" for row in grid.rows]
        parts.append("</tbody></table>")
        if grid.note:
            parts.append(f"<p><small>{escape(grid.note)}</small></p>")
    return "\n".join([*parts, "</div>"])


def _cells(tag: str, cells: list[str]) -> str:
    return "".join(f"<{tag}>{escape(_visible(cell))}</{tag}>" for cell in cells)


def _visible(text: str) -> str:
    """`text` on one short line, with its control characters spelt out."""
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
    half = _LONGEST_CELL // 2
    return text if len(text) <= _LONGEST_CELL else f"{text[:half]}…{text[1 - half :]}"


def _width(text: str) -> int:
    """The cells that a terminal gives to `text`."""
    spacing = (char for char in text if unicodedata.category(char) not in ("Mn", "Me"))
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in spacing)
