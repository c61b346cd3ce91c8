"""Analyses of a recording, and their renderings.

`build.build_report` runs the analyses and gives a `model.Report`. Renderings read only that.
"""
