"""The metrics of a whole run in bounded space: neighbouring points are averaged as the run grows."""

from dataclasses import dataclass, field

MAX_POINTS = 1024


@dataclass
class Point:
    step: int
    time: float
    values: dict[str, float]
    count: int = 1
    """How many metrics events the values are the mean of. `step` and `time` are those of the last."""

    def merged(self, later: "Point") -> "Point":
        share = later.count / (self.count + later.count)
        values = self.values | later.values
        for name in self.values.keys() & later.values.keys():
            values[name] = self.values[name] + share * (later.values[name] - self.values[name])
        return Point(later.step, later.time, values, self.count + later.count)


@dataclass
class History:
    points: list[Point] = field(default_factory=list)
    events_per_point: int = 1

    def add(self, point: Point) -> None:
        if self.points and self.points[-1].count < self.events_per_point:
            self.points[-1] = self.points[-1].merged(point)
            return
        if len(self.points) == MAX_POINTS:
            self.points = [
                first.merged(second) for first, second in zip(self.points[::2], self.points[1::2], strict=True)
            ]
            self.events_per_point *= 2
        self.points.append(point)

    def undo_after(self, step: int) -> None:
        self.points = [point for point in self.points if point.step <= step]
