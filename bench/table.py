"""usage: table.py ROWS.tsv PLOT.svg

Prints the benchmark's rows as Markdown tables, and draws the plot."""

import json
import math
import sys
from dataclasses import dataclass
from pathlib import Path

PEERS = ("wgpu", "angle", "plain")
DIALECTS = (("webgl", "literal"), ("stage3d", "literal"), ("d3d9", "write"), ("d3d9", "lock"))


@dataclass
class Row:
    label: str
    workload: str
    idiom: str
    wall: float


def best(rows: list[Row], workload: str, *labels: str, idiom: str = "") -> Row | None:
    """The fastest literal idiom. One that starts with `*` rewrites the application, so it does not count."""
    found = (r for r in rows if r.workload == workload and r.label in labels and r.idiom.startswith(idiom))
    return min((r for r in found if not r.idiom.startswith("*")), key=lambda r: r.wall, default=None)


def time(row: Row | None) -> str:
    return f"{float(f'{row.wall:.3g}'):g}" if row else ""


def ratio(row: Row | None, base: Row | None) -> str:
    return f"{row.wall / base.wall:.2f}x" if row and base else ""


def table(title: str, head: list[str], body: list[list[str]]) -> None:
    if body:
        print(f"### {title}\n")
        print("\n".join("| " + " | ".join(line) + " |" for line in [head, ["---"] * len(head), *body]) + "\n")


def plot(rows: list[Row], workloads: list[str], device: str) -> str:
    series = [("stevedore", ("stevedore-core",), "#0072b2"), ("bare Vulkan", ("floor",), "#999999")]
    series += [("wgpu", ("wgpu",), "#e69f00"), ("ANGLE", ("angle",), "#cc79a7"), ("plain ash", ("plain",), "#009e73")]
    bottom = 56 + 28 * len(workloads)

    def x(wall: float) -> float:
        return 110 + 150 * (math.log10(wall) + 1)

    parts = [f'<rect width="720" height="{bottom + 50}" fill="white"/>']
    for tick in (0.1, 1, 10, 100):
        parts.append(f'<path d="M{x(tick):.0f} 40V{bottom}" stroke="#dddddd"/>')
        parts.append(f'<text x="{x(tick):.0f}" y="{bottom + 16}" text-anchor="middle">{tick} ms</text>')
    for line, workload in enumerate(workloads):
        parts.append(f'<text x="10" y="{64 + 28 * line}">{workload}</text>')
        parts.append(f'<path d="M110 {60 + 28 * line}H700" stroke="#f0f0f0"/>')
    for n, (name, labels, colour) in reversed(list(enumerate(series))):
        points = [(x(row.wall), 60 + 28 * line) for line, w in enumerate(workloads) if (row := best(rows, w, *labels))]
        for cx, cy in [(116 + 115 * n, 20), *points]:
            parts.append(f'<circle cx="{cx:.1f}" cy="{cy}" r="{4 if n == 0 else 7}" fill="{colour}"/>')
        parts.append(f'<text x="{128 + 115 * n}" y="24">{name}</text>')
    caption = f"Median wall time a frame, log scale; left is faster. {device}".replace("&", "&amp;").replace("<", "&lt;")
    parts.append(f'<text x="10" y="{bottom + 40}" font-size="11" fill="#555555">{caption}</text>')
    size = f'width="720" height="{bottom + 50}" font-family="sans-serif" font-size="13"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>\n' + "\n".join(parts) + "\n</svg>\n"


def main() -> None:
    lines = Path(sys.argv[1]).read_text().splitlines()
    fields = [line.split("\t") for line in lines]
    rows = [Row(f[0], f[1], f[2], float(f[3])) for f in fields if len(f) == 9]
    workloads = list(dict.fromkeys(r.workload for r in rows if r.label == "stevedore-core"))
    device = lines[0].removeprefix("# device ").replace('"', "")
    print(f"{device}. Times are median wall ms a frame.\n")

    def against_peers(workload: str) -> list[str]:
        ours, floor = best(rows, workload, "stevedore-core"), best(rows, workload, "floor")
        peers = [time(best(rows, workload, peer)) for peer in PEERS]
        return [f"`{workload}`", time(ours), *peers, ratio(best(rows, workload, *PEERS), ours), time(floor), ratio(ours, floor)]

    def against_core(workload: str) -> list[str]:
        core = best(rows, workload, "stevedore-core")
        dialects = (best(rows, workload, f"stevedore-{name}", idiom=idiom) for name, idiom in DIALECTS)
        return [f"`{workload}`", *(f"{time(row)} ({ratio(row, core)})" if row else "" for row in dialects)]

    def process(kind: str) -> list[str]:
        cpu, *others = (next((r for r in rows if r.idiom == f"{way}-{kind}"), None) for way in ("cpu", "compute", "scalar", "memcpy"))
        return [*kind.split("-"), time(cpu), *map(time, others), ratio(others[1], cpu), ratio(cpu, others[2])]

    def trace(name: str, ours: dict[str, float], angle: dict[str, float]) -> list[str]:
        times = [f"{side[key]:.3g}" for key in ("median_cpu_ms", "median_wall_ms") for side in (ours, angle)]
        return [f"`{name}`", *times[:2], f"{ours['median_cpu_ms'] / angle['median_cpu_ms']:.2f}", *times[2:]]

    head = ["workload", "stevedore", "wgpu", "ANGLE", "plain ash", "lead", "floor", "over floor"]
    table("The core", head, [against_peers(w) for w in workloads])
    head = ["workload", "WebGL", "Stage3D", "D3D9, `write`", "D3D9, `lock`"]
    table("The dialects, and their time over the core's", head, [against_core(w) for w in workloads])
    kinds = [r.idiom.removeprefix("cpu-") for r in rows if r.idiom.startswith("cpu-")]
    head = ["lights", "vertices a call", "CPU path", "compute path", "scalar loop", "memcpy", "lead on scalar", "over memcpy"]
    table("`process`: a million vertices a frame", head, [process(kind) for kind in kinds])
    habits = [[f"`{r.workload}`", r.idiom, time(r)] for r in rows if r.workload.startswith("lock-")]
    table("Habits of Direct3D games", ["workload", "buffer", "stevedore"], habits)
    head = ["trace", "our CPU", "ANGLE's CPU", "share", "our wall", "ANGLE's wall"]
    table("Traces: the calling thread", head, [trace(f[1], json.loads(f[2]), json.loads(f[3])) for f in fields if f[0] == "trace"])
    print("\n".join(f"- {line[2:]}" for line in lines if line.startswith(("# stress", "# skipped", "# stevedore-core"))))
    Path(sys.argv[2]).write_text(plot(rows, [w for w in workloads if "+" not in w], device))


if __name__ == "__main__":
    main()
