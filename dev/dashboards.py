"""The source of Grafana's dashboards. `make dashboards` writes them to config/grafana/dashboards."""

import json
import re
from typing import Any

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from dev import ROOT

FOLDER = ROOT / "config" / "grafana" / "dashboards"
SOURCE = options.DataSourceRef(type_val="prometheus", uid="prometheus")


def query(expression: str, legend: str = "") -> prometheus.Dataquery:
    """`@records_total{role="x"}` is short for that spanwatch metric in the deployment that is chosen."""

    def selector(match: re.Match[str]) -> str:
        return f'spanwatch_{match[1]}{{job="$job"{"," + match[2] if match[2] else ""}}}'

    expression = re.sub(r"@(\w+)(?:\{(.*?)\})?", selector, expression).replace("[_]", "[$__rate_interval]")
    return prometheus.Dataquery().expr(expression).legend_format(legend).datasource(SOURCE)


def _panel(panel: Any, title: str, about: str, unit: str, queries: list[prometheus.Dataquery]) -> Any:
    for letter, one in zip("ABCDEF", queries, strict=False):
        panel.with_target(one.ref_id(letter))
    return panel.title(title).description(about).unit(unit).datasource(SOURCE)


def _in_blue(panel: Any) -> Any:
    """Grafana's default turns any value over 80 red."""
    color = dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color("blue")
    return panel.color_scheme(color).reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))


def number(title: str, about: str, expression: str, unit: str = "short") -> stat.Panel:
    return _in_blue(_panel(stat.Panel(), title, about, unit, [query(expression).instant()])).span(6).height(4)


def graph(title: str, about: str, unit: str, lines: dict[str, str]) -> timeseries.Panel:
    """`lines` maps a legend to its query."""
    queries = [query(expression, legend) for legend, expression in lines.items()]
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(options.LegendDisplayMode.LIST)
        .placement(options.LegendPlacement.BOTTOM)
    )
    panel = _panel(timeseries.Panel(), title, about, unit, queries)
    return panel.legend(legend).fill_opacity(10).span(12).height(8)


def bars(title: str, about: str, unit: str, legend: str, expression: str) -> bargauge.Panel:
    panel = _in_blue(_panel(bargauge.Panel(), title, about, unit, [query(expression, legend).instant()]))
    return panel.orientation(options.VizOrientation.HORIZONTAL).min(0).span(12).height(10)


def rows(title: str, about: str, expression: str, columns: dict[str, str]) -> table.Panel:
    """`columns` maps a label, or "Value", to its heading."""
    target = query(expression).instant().format(PromQueryFormat.TABLE)
    layout = {
        "excludeByName": {"Time": True, "Value": "Value" not in columns},
        "indexByName": {label: position for position, label in enumerate(columns)},
        "renameByName": columns,
    }
    panel = _panel(table.Panel(), title, about, "none", [target]).span(12).height(10)
    return panel.with_transformation(models.DataTransformerConfig(id_val="organize", options=layout))


def _percentile(fraction: float, histogram: str) -> str:
    return f"histogram_quantile({fraction}, sum by (role, le) (rate(@{histogram}_bucket[_])))"


def pipeline() -> list[Any]:
    return [
        number("Workers", "Running, standbys included.", "count(@build_info)"),
        number("Records per second", "Committed by all workers.", "sum(rate(@records_total[_]))"),
        number("Lag", "Records that wait to be read.", "sum(@lag_records)"),
        number(
            "Dead letters",
            "Records refused in the time shown.",
            "round(sum(increase(@dead_letters_total[$__range]))) or 0 * count(@build_info)",
        ),
        graph(
            "Records read",
            "Committed input, dead letters included.",
            "cps",
            {"{{role}}": "sum by (role) (rate(@records_total[_]))"},
        ),
        graph(
            "Records written",
            "Committed output.",
            "cps",
            {"{{topic}}": "sum by (topic) (rate(@outputs_total[_]))"},
        ),
        graph(
            "Lag",
            "If the classifiers' lag grows, add classifiers, up to one per partition.",
            "short",
            {"{{role}}": "sum by (role) (@lag_records)"},
        ),
        graph(
            "Latency",
            "From a message's timestamp to its commit, for the oldest message of each batch.",
            "s",
            {
                "{{role}} median": _percentile(0.5, "latency_seconds"),
                "{{role}} 99th percentile": _percentile(0.99, "latency_seconds"),
            },
        ),
        graph(
            "Dead letters by reason",
            "`spanwatch tail dead-letters` shows the records.",
            "cps",
            {"{{role}}: {{reason}}": "sum by (role, reason) (rate(@dead_letters_total[_]))"},
        ).no_value("None"),
        graph(
            "Snapshot age",
            "An old snapshot is fine while nobody teaches. The other two lines should stay near zero.",
            "s",
            {
                "oldest in use": "time() - min(@snapshot_timestamp_seconds > 0)",
                "counts waiting to be published": "max(@model_unpublished_seconds)",
                "classifiers out of touch": "max(@snapshot_stale_seconds)",
            },
        ),
        graph(
            "Memory",
            "Resident memory of each worker.",
            "bytes",
            {"{{role}} {{instance}}": _by_role('process_resident_memory_bytes{job="$job"}')},
        ),
        graph(
            "CPU",
            "A worker near 100% is at its limit.",
            "percentunit",
            {"{{role}} {{instance}}": _by_role('rate(process_cpu_seconds_total{job="$job"}[_])')},
        ),
    ]


def _by_role(expression: str) -> str:
    return f"{expression} * on (instance) group_left (role) @build_info"


def model() -> list[Any]:
    unseen = "Measured on recent training records, each labeled before it was learned."
    return [
        number("Running F1", unseen, 'max(@running_score{measure="f1"})', "percentunit"),
        number("Records taught", "Training records in the model.", "max(@model_records)"),
        number("Labels", "Labels that the model knows.", "count(max by (label) (@model_spans))"),
        number("Snapshot size", "What each classifier loads.", "max(@published_bytes)", "bytes"),
        graph(
            "Running accuracy", unseen, "percentunit", {"{{measure}}": "max by (measure) (@running_score)"}
        ),
        graph(
            "Running F1 by label",
            unseen,
            "percentunit",
            {"{{label}}": 'max by (label) (@running_label_score{measure="f1"})'},
        ),
        bars(
            "Labels taught",
            "Spans in the model.",
            "short",
            "{{label}}",
            "sort_desc(max by (label) (@model_spans))",
        ),
        bars(
            "Labels found",
            "Spans marked in the time shown. A mix unlike the one taught suggests drift.",
            "short",
            "{{label}}",
            "sort_desc(sum by (label) (increase(@spans_total[$__range])))",
        ),
        graph(
            "Unseen words",
            "The share of labeled words that were never taught. A rise means that the input has changed.",
            "percentunit",
            {"unseen": "sum(rate(@unseen_tokens_total[_])) / sum(rate(@tokens_total[_]))"},
        ),
        graph(
            "Model size",
            "At the cap, rare words are folded into their shapes.",
            "short",
            {"counters": "max(@model_counters)", "cap": "max(@model_max_counters)"},
        ),
    ]


def events() -> list[Any]:
    return [
        number(
            "New stories",
            "In the time shown.",
            'round(sum(increase(@alerts_total{status="new"}[$__range])))',
        ),
        number("Documents in the last frame", "Of all streams.", "max(@frame_documents)"),
        number(
            "Since the last frame",
            "Time since the end of the last closed frame.",
            "time() - max(@frame_end_timestamp_seconds > 0)",
            "s",
        ),
        number(
            "Warming up", "Until it has a baseline, silence means nothing.", "max(@warming_up)", "bool_yes_no"
        ),
        rows(
            "Top phrases",
            "The last frame's most significant phrases.",
            "sort(min by (phrase) (@top_phrase_log10_p))",
            {"phrase": "Phrase", "Value": "log10 of the p-value"},
        ).no_value("Nothing stands out"),
        rows(
            "Stories",
            "Those that began in the time shown. Replayed history is left out.",
            "max by (story, phrase, kind, streams) (max_over_time(@story_info[$__range]))",
            {"phrase": "Phrase", "kind": "Kind", "streams": "Streams", "story": "Story"},
        ).no_value("None"),
        graph(
            "Alerts",
            "Alerts in the five minutes before each point.",
            "short",
            {"{{status}} {{kind}}": "round(sum by (kind, status) (increase(@alerts_total[5m])))"},
        ),
        graph(
            "Tree memory",
            "A younger tree takes over before the budget is reached.",
            "bytes",
            {"in use": "max(@tree_bytes)", "budget": "max(@tree_budget_bytes)"},
        ),
    ]


def _dashboard(name: str, panels: list[Any]) -> models.Dashboard:
    deployment = (
        dashboard.QueryVariable("job")
        .label("Deployment")
        .datasource(SOURCE)
        .query("label_values(spanwatch_build_info, job)")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )
    others = (
        dashboard.DashboardLink("spanwatch").type(models.DashboardLinkType.DASHBOARDS).tags(["spanwatch"])
    )
    board = dashboard.Dashboard(f"spanwatch: {name}")
    board.uid(f"spanwatch-{name}").tags(["spanwatch"]).refresh("10s").time("now-30m", "now")
    board.tooltip(models.DashboardCursorSync.CROSSHAIR).with_variable(deployment)
    board.link(others.keep_time(True).include_vars(True))
    for panel_id, panel in enumerate(panels, 1):
        board.with_panel(panel.id(panel_id))
    return board.build()


def dashboards() -> dict[str, str]:
    """The text of each file, by its name."""
    return {
        f"{panels.__name__}.json": json.dumps(
            _dashboard(panels.__name__, panels()), cls=JSONEncoder, indent=1, sort_keys=True
        )
        + "\n"
        for panels in (pipeline, model, events)
    }


if __name__ == "__main__":
    for file_name, text in dashboards().items():
        (FOLDER / file_name).write_text(text)
