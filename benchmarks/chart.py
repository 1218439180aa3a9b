"""Bar charts as one SVG file, in colours that read on a light or a dark page."""

from html import escape

PANEL, LABELS, BARS, ROW = 400, 80, 250, 26


def draw(panels, highlight):
    """`panels` maps a title to its values by name."""
    height = 40 + ROW * max(map(len, panels.values()))
    parts = []
    for column, (title, values) in enumerate(panels.items()):
        left = column * PANEL + LABELS
        parts.append(f'<text x="{left}" y="18" font-weight="bold">{escape(title)}</text>')
        for row, (name, value) in enumerate(sorted(values.items(), key=lambda item: -item[1])):
            top, width = 32 + row * ROW, round(BARS * value / max(values.values()))
            colour = "#2f81f7" if name == highlight else "#9aa4af"
            parts += [
                f'<text x="{left - 8}" y="{top + 14}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{left}" y="{top}" width="{width}" height="19" rx="2" fill="{colour}"/>',
                f'<text x="{left + width + 6}" y="{top + 14}">{value:,.0f}</text>',
            ]
    size = f'width="{PANEL * len(panels)}" height="{height}"'
    style = 'font-family="sans-serif" font-size="13" fill="#768390"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>\n"])
