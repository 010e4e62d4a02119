"""What instances that share only the database must agree on."""
