"""What the marts say, as findings; the report, one HTML file that works offline; and the viewer."""
