"""What makes a figure hard to read, measured on the figure as it is drawn."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg


class _Recorder(FigureCanvasAgg):
    """Notes every text that reaches the page; ticks outside an axis never do."""

    def drawn_texts(self):
        renderer, texts = self.get_renderer(), {}

        def note(context, x, y, line, font, angle, **_):
            width, height, _ = renderer.get_text_width_height_descent(line, font, False)
            box = (x - height, y - width, x, y) if angle else (x, y - 0.75 * height, x + width, y)
            texts[box] = (line, font.get_size_in_points())

        renderer.draw_text = note
        self.figure.draw(renderer)
        return texts


def faults(figure):
    """Texts that overlap, leave the page or are smaller than 7 points."""
    figure.set_dpi(72)
    texts = _Recorder(figure).drawn_texts()
    names, boxes = [line for line, _ in texts.values()], np.array(list(texts))
    starts, ends = boxes[:, :2], boxes[:, 2:]
    overlaps = np.triu(((starts[:, None] < ends) & (starts < ends[:, None])).all(axis=2), 1)
    outside = (starts < -1).any(axis=1) | (ends > figure.bbox.size + 1).any(axis=1)
    return [
        *(f"{names[a]!r} overlaps {names[b]!r}" for a, b in np.argwhere(overlaps)),
        *(f"{names[index]!r} is cut off" for index in np.flatnonzero(outside)),
        *(f"{line!r} is too small" for line, size in texts.values() if size < 7),
    ]
