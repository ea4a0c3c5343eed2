"""The files that users bring. Nothing past this package knows a file format."""
