"""Rolling captions show each line again as it scrolls up or grows. Speakers repeat themselves too."""

from dataclasses import dataclass, field

_MAX_LINES = 4
_MAX_GAP_SECONDS = 0.25
_FLASH_SECONDS = 0.05
_CUES_OF_TRUST = 3


@dataclass(slots=True)
class Screen:
    """The cue that was shown last."""

    lines: list[str] = field(default_factory=list)
    start: float = 0.0
    end: float = 0.0
    trust: int = 0
    """For how many more cues any repeat is taken for scrolling, because captions have just been seen to scroll."""

    def show(self, lines: list[str], start: float, end: float) -> list[str]:
        """The part of a cue that was not on the screen already."""
        new = lines
        if self.lines and self.lines[-1] in (text := "\n".join(lines)):
            new = self._without_repeat(text, start, end).splitlines()
        if new != lines:
            self.trust = _CUES_OF_TRUST
        elif self.trust:
            self.trust -= 1
        self.lines, self.start, self.end = lines[-_MAX_LINES:], start, end
        return new

    def _without_repeat(self, text: str, start: float, end: float) -> str:
        if not self.trust and start - self.end > _MAX_GAP_SECONDS:
            return text
        flat = text.replace("\n", " ") + " "
        for first in range(len(self.lines)):
            repeat = " ".join(self.lines[first:])
            if not flat.startswith(repeat + " "):
                continue
            rest = text[len(repeat) + 1 :]
            is_flash = end - start < _FLASH_SECONDS and (end > start or self.end > self.start)
            is_second_layer = start == self.start < end == self.end
            has_scrolled = first > 0 or text[len(repeat) : len(repeat) + 1] == "\n"
            if repeat[-1].isalnum():
                is_unlike_speech = bool(rest) or has_scrolled or repeat.count(" ") >= 2
            else:
                is_chant = rest.startswith(repeat[:-1])
                is_unlike_speech = bool(rest) and has_scrolled and " " in repeat and repeat[0] != "-" and not is_chant
            if self.trust or is_flash or is_second_layer or is_unlike_speech:
                return rest
        return text
