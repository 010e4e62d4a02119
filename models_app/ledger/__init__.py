"""The record of decisions and outcomes: its one writer, and its readers."""
