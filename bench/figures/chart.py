"""The README's chart. Its colours suit a light page and a dark one."""

WIDTH, LEFT, TOP, ROW, LONGEST = 640, 120, 34, 26, 460


def draw(ratios: dict[str, float]) -> str:
    scale, bottom = LONGEST / max(1, *ratios.values()), TOP + ROW * len(ratios)
    parts = ['<text x="0" y="16">A training step: times as fast as the best of PyTorch, torch.compile and JAX</text>']
    for number, (name, ratio) in enumerate(ratios.items()):
        y = TOP + ROW * number
        parts += [
            f'<text x="{LEFT - 10}" y="{y + 14}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{ratio * scale:.0f}" height="18" fill="#3b82c4"/>',
            f'<text x="{LEFT + ratio * scale + 8:.0f}" y="{y + 14}">{ratio:.1f}×</text>',
        ]
    parts += [
        f'<path d="M{LEFT + scale:.0f} {TOP - 4}V{bottom}" stroke="#7a828c" stroke-dasharray="3"/>',
        f'<text x="{LEFT + scale:.0f}" y="{bottom + 16}" text-anchor="middle">fastest peer</text>',
    ]
    style = 'font-family="sans-serif" font-size="14" fill="#7a828c"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 24}" {style}>'
    return "\n".join([opening, *parts, "</svg>\n"])
