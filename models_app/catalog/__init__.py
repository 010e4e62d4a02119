"""Models, their arms and the audit trail."""
