"""Text for terminals: aligned columns, times, and names that are safe to print."""

from collections.abc import Collection, Sequence


def format_table(rows: Sequence[Sequence[object]], numeric: Collection[int] = ()) -> str:
    """Lay out `rows`, with the columns whose numbers are in `numeric` aligned to the right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(widths[column]) if column in numeric else cell.ljust(widths[column])
            for column, cell in enumerate(row)
        ).rstrip()
        for row in cells
    )


def format_seconds(seconds: float) -> str:
    unit, scale = next((pair for pair in (("s", 1), ("ms", 1e3), ("us", 1e6)) if seconds * pair[1] >= 1), ("ns", 1e9))
    value = seconds * scale
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def printable(text: object) -> str:
    """Escape what a terminal would obey and not show, since names come from files."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))
