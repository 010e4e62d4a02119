"""Reading and writing the tables that people bring. No Django."""
