"""The table and the chart that compare.py writes."""

from xml.etree import ElementTree

from rows import SPEEDUP, Line

Sections = dict[str, list[Line]]

LEFT, BARS, RIGHT, PITCH = 440, 400, 60, 22


def table(machine: str, sections: Sections) -> str:
    text = f"{machine}. Times are the best of alternated runs.\n"
    for title, lines in sections.items():
        columns = ["Work", "shardgrad", "Against", "Result"]
        if any(line.baseline for line in lines):
            columns.append("The baseline build")
        text += f"\n### {title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|\n"
        for line in lines:
            cells = [line.work, line.ours, line.against, line.result(), line.baseline]
            text += f"| {' | '.join(cells[: len(columns)])} |\n"
    return text


def add(svg: ElementTree.Element, tag: str, text: str = "", **attributes: float | str) -> None:
    named = {key.replace("_", "-"): str(value) for key, value in attributes.items()}
    ElementTree.SubElement(svg, tag, named).text = text


def add_bar(svg: ElementTree.Element, line: Line, y: int, scale: float) -> None:
    label = f"{line.work}, against {line.against.split(',')[0]}"
    add(svg, "text", label, x=LEFT - 8, y=y, text_anchor="end")
    add(svg, "rect", x=LEFT, y=y - 13, width=round(scale * line.figure), height=16, fill="#3b75af")
    add(svg, "rect", x=LEFT + round(scale), y=y - 13, width=1, height=16, fill="#ccc")
    end = LEFT + round(scale * max(line.figure, 1))
    add(svg, "text", f"{line.figure:.2f}", x=end + 8, y=y)


def chart(machine: str, sections: Sections) -> str:
    """A bar for each speedup, with a mark where the two would tie."""
    races = {key: [ln for ln in lines if ln.unit == SPEEDUP] for key, lines in sections.items()}
    ends = [max(line.figure, 1) for lines in races.values() for line in lines]
    scale = BARS / max(ends, default=1)
    svg = ElementTree.Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-size": "13"})
    svg.set("font-family", "sans-serif")
    add(svg, "rect", width="100%", height="100%", fill="white")
    add(svg, "text", "How many times as fast shardgrad is", x=12, y=24, font_size=16)
    add(svg, "text", f"{machine}. The light mark is a tie.", x=12, y=44)
    y = 52
    for title, lines in races.items():
        y += PITCH + 6
        add(svg, "text", title, x=12, y=y, font_weight="bold")
        for line in lines:
            y += PITCH
            add_bar(svg, line, y, scale)
    svg.set("width", str(LEFT + BARS + RIGHT))
    svg.set("height", str(y + PITCH))
    ElementTree.indent(svg)
    return ElementTree.tostring(svg, encoding="unicode") + "\n"
