"""A command's `--help`, by topic. Typer's own panels need Rich, which is slow to import."""

from typing import Any

from typer.core import TyperCommand

_TOPICS = {
    "Columns": "target task drop categorical weight spectra standards text",
    "Model": "method models nodes n_hidden n_layers alpha loss class_weight seed",
    "Monotonic constraints": "increasing decreasing",
    "Validation": "folds repeats rows group ordered validation",
    "Soft sensors": "time lags lab lab_delay long hold",
    "Online learning": "forgetting window accept_wild accept_unfamiliar bias_only",
    "Answers": "proba threshold interval coverage quantile check explain keep",
    "Reading files": "sep decimal no_header sheet na encoding dates transposed on",
    "Computing": "dtype device scheduler",
    "Output": "out format plot json",
}
_TOPIC_OF = {name: topic for topic, names in _TOPICS.items() for name in names.split()}


class CommandWithTopics(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list] = {topic: [] for topic in ("Arguments", *_TOPICS, "Other")}
        for parameter in self.get_params(ctx):
            is_flag = parameter.param_type_name == "option"
            topic = _TOPIC_OF.get(str(parameter.name), "Other") if is_flag else "Arguments"
            sections[topic].append(parameter.get_help_record(ctx))
        for topic in filter(sections.get, sections):
            with formatter.section(topic):
                formatter.write_dl(sections[topic])
