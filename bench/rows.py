"""A measured figure, its verdict, and the table that shows them."""

from dataclasses import dataclass

HEADINGS = ("Measure", "Figure", "Baseline", "Ratio", "Target", "Result")


@dataclass(frozen=True)
class Row:
    """The target applies to the ratio where there is a baseline, and else to the figure."""

    measure: str
    figure: float
    unit: str = ""
    baseline: float | None = None
    at_most: float | None = None
    at_least: float | None = None

    @property
    def judged(self):
        return self.figure if self.baseline is None else self.figure / self.baseline

    @property
    def missed(self):
        too_high = self.at_most is not None and self.judged > self.at_most
        return too_high or (self.at_least is not None and self.judged < self.at_least)

    def cells(self):
        bounds = {"≤": self.at_most, "≥": self.at_least}
        target = ", ".join(f"{sign} {n:,}" for sign, n in bounds.items() if n is not None)
        compared = self.baseline is not None
        return (
            self.measure,
            self._amount(self.figure),
            self._amount(self.baseline) if compared else "",
            f"{self.judged:.3f}" if compared else "",
            target,
            target and ("missed" if self.missed else "met"),
        )

    def _amount(self, number):
        digits = 0 if isinstance(number, int) or number >= 1000 else 1
        return f"{number:,.{digits}f} {self.unit}".strip()


def table(rows):
    """Markdown that also lines up in a terminal."""
    lines = [HEADINGS, *(row.cells() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def require(condition, problem):
    """A figure counts only if the work behind it was really done."""
    if not condition:
        raise RuntimeError(f"the measurement is void: {problem}")
