"""The report: one HTML file, made from the warehouse alone, that works offline and can be mailed."""
