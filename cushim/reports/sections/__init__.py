"""How each analysis appears in text, CSV and JSON. `table.SECTIONS` lists the modules' sections."""
