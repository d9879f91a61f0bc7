"""The views of a `ScheduleSection`."""

from ptosched.report.schedule import data, rich, text
from ptosched.report.views import Views

VIEWS = Views(rich=rich.render, text=text.render, json=data.json, dot=data.dot, trace=data.trace)
