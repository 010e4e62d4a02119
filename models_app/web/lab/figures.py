"""A comparison as Plotly figures, for the lab's page and the simulate command's report alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_CHARTS = {
    "reward": ("Reward", "What a step earns at that point."),
    "average": ("Cumulative average", "What a step has earned on average so far."),
    "optimal": ("% optimal action", "How often the truly best arm is served."),
    "regret": ("Regret", "Reward lost so far, against always serving the best arm."),
}
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
_COLOURS = 8


def present(report: dict[str, Any], labels: Mapping[str, str]) -> dict[str, Any]:
    """The template context of lab/results.html. `labels` gives display names for policy specs."""

    def labelled(row: dict[str, Any], *keys: str) -> dict[str, Any]:
        return row | {key: labels.get(row[key], row[key]) for key in keys}

    report = report | {
        "policies": [labelled(policy, "policy") for policy in report["policies"]],
        "crossover": report["crossover"] and labelled(report["crossover"], "policy", "overtakes"),
    }
    charts = [
        {"id": name, "title": title, "note": note, "figure": _figure(report, name)}
        for name, (title, note) in _CHARTS.items()
    ]
    return {"report": report, "charts": charts}


def _figure(report: dict[str, Any], name: str) -> dict[str, Any]:
    bands, lines = [], []
    for index, policy in enumerate(report["policies"]):
        steps, colour = policy["curves"]["step"], f"var(--series-{index % _COLOURS + 1})"
        mean, margin = np.array(policy["curves"][name]), np.array(policy["curves"][f"{name}Margin"])
        # A spec that parsed holds only known names and numbers, so it is safe as a label.
        shared = {"name": policy["policy"], "legendgroup": str(index)}
        band = {"x": steps + steps[::-1], "y": _short(np.append(mean + margin, (mean - margin)[::-1]))}
        fill = {"fill": "toself", "fillcolor": colour, "opacity": 0.14, "mode": "none"}
        bands.append({**shared, **band, **fill, "showlegend": False, "hoverinfo": "skip"})
        line = {"color": colour, "dash": _DASHES[index % len(_DASHES)], "width": 1.75}
        mode = "lines" if len(steps) > 1 else "markers"
        lines.append({**shared, "x": steps, "y": _short(mean), "mode": mode, "line": line})
    share = {"tickformat": ".0%", "hoverformat": ".1%", "range": [0, 1.02]}
    layout = {
        "xaxis": {"tickformat": ",d", "range": [0, report["steps"]]},
        "yaxis": share if name == "optimal" else {"hoverformat": ",.4~r"},
        "legend": {"tracegroupgap": 0},
    }
    crossover = report["crossover"]
    return {"data": bands + lines, "layout": layout | (_marker(crossover["step"]) if crossover else {})}


def _marker(step: int) -> dict[str, Any]:
    line = {"color": "var(--muted)", "width": 1, "dash": "dot"}
    label = {"text": f"rewards cross, {step:,}", "showarrow": False, "yanchor": "bottom"}
    return {
        "shapes": [{"type": "line", "x0": step, "x1": step, "y0": 0, "y1": 1, "yref": "paper", "line": line}],
        "annotations": [{"x": step, "y": 1, "yref": "paper", **label}],
    }


def _short(values: np.ndarray) -> list[float]:
    return [float(f"{value:.6g}") for value in values]
