"""The little SVG that the charts need."""

from html import escape
from pathlib import Path

INK, FAINT, GRID, OURS, BEHIND = "#1b2330", "#5b6675", "#e3e7ed", "#2160ad", "#d9822b"
TIMES = "\N{MULTIPLICATION SIGN}"


class Picture:
    """Has its own white ground, so that it can be read on a dark page."""

    def __init__(self, width: int, height: int, title: str) -> None:
        self.parts = [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="Inter,system-ui,sans-serif">',
            f"<title>{escape(title)}</title>",
        ]
        self.box(0, 0, width, height, "#fff")
        self.text(16, 26, title, size=15, colour=INK)

    def box(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        self.parts.append(
            f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" '
            f'fill="{colour}"/>'
        )

    def line(self, points: list[tuple[float, float]], colour: str, width: float = 1) -> None:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        self.parts.append(
            f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}" '
            'stroke-linejoin="round"/>'
        )

    def text(
        self,
        x: float,
        y: float,
        words: str,
        anchor: str = "start",
        *,
        size: int = 11,
        colour: str = FAINT,
    ) -> None:
        self.parts.append(
            f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-size="{size}" '
            f'fill="{colour}">{escape(words)}</text>'
        )

    def save(self, path: Path) -> None:
        path.write_text("\n".join([*self.parts, "</svg>\n"]), encoding="utf-8")
