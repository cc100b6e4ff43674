"""Where a state graph's boxes and arrows go: the tree of shortest runs, from left to right."""

from collections import Counter, defaultdict

from peaslab.core.values import Value
from peaslab.report.words import compact
from peaslab.verification.graph import Graph, Node
from peaslab.verification.story import differences

WIDTH, HEIGHT, COLUMN, ROW, MARGIN = 212, 40, 252, 50, 12
LETTERS = 29
"""As many as fit in a box."""


class Box(Value):
    x: int
    y: int
    tone: str
    lines: tuple[str, str]
    about: str


class Arrow(Value):
    source: int
    target: int
    path: str
    kind: str
    label: str


class Drawing(Value):
    width: int
    height: int
    boxes: tuple[Box, ...]
    arrows: tuple[Arrow, ...]


def draw(graph: Graph) -> Drawing:
    nodes = graph.nodes
    fatal: set[int | None] = set()  # The run that breaks a rule. It is drawn first, so at the top.
    sizes = Counter[int | None]()  # Then come the branches in which most happens.
    for number in reversed(range(len(nodes))):
        sizes[nodes[number].parent] += sizes[number] + 1
        if nodes[number].broken or number in fatal:
            fatal |= {number, nodes[number].parent}
    children: defaultdict[int | None, list[int]] = defaultdict(list)
    for number in sorted(range(len(nodes)), key=lambda n: (n not in fatal, -sizes[n])):
        children[nodes[number].parent].append(number)

    boxes: dict[int, Box] = {}
    row, stack = 0, [(root, 0) for root in reversed(children[None])]
    while stack:
        number, depth = stack.pop()
        boxes[number] = _box(graph, nodes[number], MARGIN + depth * COLUMN, MARGIN + row * ROW)
        stack += [(child, depth + 1) for child in reversed(children[number])]
        row += not children[number]

    arrows = []
    for edge in graph.edges:
        shortest = nodes[edge.target].parent == edge.source
        kind = "other" if not shortest else "fatal" if edge.target in fatal else "tree"
        path = _path(boxes[edge.source], boxes[edge.target], shortest)
        arrows.append(Arrow(edge.source, edge.target, path, kind, edge.label))
    return Drawing(
        max(box.x for box in boxes.values()) + WIDTH + 3 * MARGIN,
        max(box.y for box in boxes.values()) + HEIGHT + MARGIN,
        tuple(boxes[number] for number in range(len(nodes))),
        tuple(sorted(arrows, key=lambda arrow: ("other", "tree", "fatal").index(arrow.kind))),
    )


def _box(graph: Graph, node: Node, x: int, y: int) -> Box:
    phases = ", ".join(node.phases)
    if node.parent is None:
        tone, below = "start", "start"
    elif changes := differences(graph.nodes[node.parent].world, node.world):
        tone, below = "acted", "; ".join(changes)
    else:
        tone, below = "plain", phases
    about = f"{node.label}\nEpisode: {phases}\nWorld: {compact(node.world)}"
    about += f"\nClock: +{node.ms:,} ms" if node.ms else ""
    if node.broken:
        tone, below = "bad", f"breaks {', '.join(node.broken)}"
        about += f"\nThis {below}."
    return Box(x, y, tone, (_fit(node.label), _fit(below)), about)


def _fit(text: str) -> str:
    return text if len(text) <= LETTERS else f"{text[: LETTERS - 1]}…"


def _path(source: Box, target: Box, shortest: bool) -> str:
    x, y, to_y = source.x + WIDTH, source.y + HEIGHT // 2, target.y + HEIGHT // 2
    bend = (COLUMN - WIDTH) // 2
    if shortest:
        return f"M{x} {y}h{bend}V{to_y}H{target.x}"
    if target.x > source.x:
        return f"M{x} {y}C{x + bend} {y} {target.x - bend} {to_y} {target.x} {to_y}"
    to_x = target.x + WIDTH  # An arrow that goes back, or sideways, comes in from the right.
    return f"M{x} {y}C{x + 2 * bend} {y} {to_x + 2 * bend} {to_y} {to_x} {to_y}"
