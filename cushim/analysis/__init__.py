"""From a recording's tables to figures. Nothing here knows how they are shown.

`table.ANALYSES` lists the analyses. `report.build_report` runs them on each process and gives a
`model.Report`, and `outline.outline_of` gives the little that an export needs, in bounded memory.
"""
