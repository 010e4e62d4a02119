"""Reading and writing users' CSV and XLSX files. This package does not import Django."""
