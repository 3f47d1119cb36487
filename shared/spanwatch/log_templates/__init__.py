"""Find the header, the template and the values of raw log lines, with no training and no setting."""

from spanwatch.log_templates.lines.traces import continuations
from spanwatch.log_templates.parser import LogParser, SharedTemplates, TemplateSummary

__all__ = ["LogParser", "SharedTemplates", "TemplateSummary", "continuations"]
