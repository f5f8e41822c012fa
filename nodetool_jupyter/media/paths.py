"""A canvas's path: lines and curves, each placed by the transform that held when it was added."""

import cmath
import math
from typing import NamedTuple

from .checks import within


class Matrix(NamedTuple):
    a: float = 1
    b: float = 0
    c: float = 0
    d: float = 1
    e: float = 0
    f: float = 0

    def apply(self, point: complex) -> complex:
        return complex(self.a, self.b) * point.real + complex(self.c, self.d) * point.imag + complex(self.e, self.f)

    def times(self, inner: Matrix) -> Matrix:
        linear = self._replace(e=0, f=0)
        x, y = linear.apply(complex(inner.a, inner.b)), linear.apply(complex(inner.c, inner.d))
        origin = self.apply(complex(inner.e, inner.f))
        return Matrix(x.real, x.imag, y.real, y.imag, origin.real, origin.imag)

    def inverse(self) -> Matrix:
        """One that flattens everything draws nothing, so any will do for it."""
        a, b, c, d, e, f = self
        area = a * d - b * c
        return Matrix(*(n / area for n in (d, -b, -c, a, c * f - d * e, b * e - a * f))) if area else Matrix()

    def __str__(self) -> str:
        return f"matrix({' '.join(f'{number:.9g}' for number in self)})"


class Path:
    """Points are complex numbers. The methods have the names and arguments of a canvas's, in snake case."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self._segments: list[tuple[str, list[complex]]] = []
        self._start = self._end = 0j

    def data(self, matrix: Matrix) -> str:
        """As SVG writes it, for an element with this transform."""
        back = matrix.inverse()
        return "".join(
            verb + " ".join(f"{point.real:.8g},{point.imag:.8g}" for point in map(back.apply, points))
            for verb, points in self._segments
        )

    def __len__(self) -> int:
        return len(self._segments)

    def _add(self, verb: str, *points: complex) -> None:
        placed = [*map(self.matrix.apply, points)]
        if verb == "M" or not self._segments:
            self._segments.append(("M", placed[:1]))
            self._start = placed[0]
        if verb != "M":
            self._segments.append((verb, placed))
        self._end = placed[-1]

    def move_to(self, x: float, y: float) -> None:
        self._add("M", complex(x, y))

    def line_to(self, x: float, y: float) -> None:
        self._add("L", complex(x, y))

    def quadratic_curve_to(self, cx: float, cy: float, x: float, y: float) -> None:
        self._add("Q", complex(cx, cy), complex(x, y))

    def bezier_curve_to(self, ax: float, ay: float, bx: float, by: float, x: float, y: float) -> None:
        self._add("C", complex(ax, ay), complex(bx, by), complex(x, y))

    def close_path(self) -> None:
        if self._segments:
            self._segments.append(("Z", []))
            self._end = self._start

    def rect(self, x: float, y: float, width: float, height: float) -> None:
        self.move_to(x, y)
        for corner in ((x + width, y), (x + width, y + height), (x, y + height)):
            self.line_to(*corner)
        self.close_path()

    def round_rect(self, x: float, y: float, width: float, height: float, radii: float | list[float] = 0) -> None:
        given = radii if isinstance(radii, list) else [radii]
        order = ((0, 0, 0, 0), (0, 1, 0, 1), (0, 1, 2, 1), (0, 1, 2, 3))[int(within("The radii", len(given), 1, 4)) - 1]
        sizes = [within("A radius", given[index], 0) for index in order]
        sides = ((abs(height if n % 2 else width), sizes[n] + sizes[(n + 1) % 4]) for n in range(4))
        shrink = min([1, *(side / needed for side, needed in sides if needed)])
        corners = [complex(x, y), complex(x + width, y), complex(x + width, y + height), complex(x, y + height)]
        self._add("M", corners[0] + math.copysign(sizes[0] * shrink, width))
        for n in (1, 2, 3, 0):
            corner, following = corners[n], corners[(n + 1) % 4]
            self.arc_to(corner.real, corner.imag, following.real, following.imag, sizes[n] * shrink)
        self.close_path()

    def arc(self, x: float, y: float, radius: float, start: float, end: float, backwards: bool = False) -> None:
        self.ellipse(x, y, radius, radius, 0, start, end, backwards)

    def ellipse(
        self, x: float, y: float, rx: float, ry: float, turn: float, start: float, end: float, backwards: bool = False
    ) -> None:
        within("A radius", min(rx, ry), 0)
        span = start - end if backwards else end - start
        # Browsers draw the whole circle for arc(x, y, r, 0, 2π, true) too.
        span = math.tau if span >= math.tau or (span and span % math.tau == 0) else span % math.tau
        step = (-span if backwards else span) / 4

        def placed(unit: complex) -> complex:
            return complex(x, y) + complex(unit.real * rx, unit.imag * ry) * cmath.rect(1, turn)

        self._add("L", placed(cmath.rect(1, start)))
        handle = 4j / 3 * math.tan(step / 4)
        for n in range(4):
            first, last = cmath.rect(1, start + n * step), cmath.rect(1, start + (n + 1) * step)
            self._add("C", placed(first * (1 + handle)), placed(last * (1 - handle)), placed(last))

    def arc_to(self, x1: float, y1: float, x2: float, y2: float, radius: float) -> None:
        corner = complex(x1, y1)
        before = self.matrix.inverse().apply(self._end) - corner if self._segments else 0j
        after = complex(x2, y2) - corner
        angle = cmath.phase(after / before) if abs(before) > 1e-9 and after else 0
        if abs(math.sin(angle)) < 1e-9 or not within("A radius", radius, 0):
            self._add("L", corner)
            return
        reach = radius / math.tan(abs(angle) / 2)
        first, last = corner + before / abs(before) * reach, corner + after / abs(after) * reach
        centre = first + before / abs(before) * 1j * math.copysign(radius, angle)
        self.arc(centre.real, centre.imag, radius, cmath.phase(first - centre), cmath.phase(last - centre), angle > 0)
